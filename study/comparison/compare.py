"""From one plan's finished searches to its `Comparison` and its final fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from study.comparison import explanations
from study.comparison.confirm import Choice, Confirmed, confirm
from study.comparison.intervals import Sample, change
from study.comparison.plan import Plan, zero_started
from study.data.replicate import Draw, draws
from study.engine.engine import Engine
from study.engine.requests import MEAN_PREDICTOR, member_work
from study.errors import StudyError
from study.records import ArmResult, Comparison, Trial
from study.records.description import Description
from study.regularizers import CONTROL, REGULARIZERS, Setting
from study.search import optuna_study, rounds, winners
from study.search.rounds import Candidate, Search
from study.training.outcome import Fitted


@dataclass(frozen=True)
class FinalFit:
    """An arm's winner, fitted on all rows."""

    arm: str
    setting: Setting
    detail: Fitted


def _tuned_references(plan: Plan) -> dict[str, Candidate]:
    """Those that need a search of their own: not the arms themselves, and not parameter-free."""
    return {n: c for n, c in plan.references.items() if c.space and c not in plan.arms.values()}


def work(plan: Plan) -> int:
    """The searches' and the confirmation's share of the progress bar."""
    experiment = plan.experiment
    searched = (experiment.search.replicates or 1) * (1 + len(plan.outer_folds))
    return sum(
        (Search(c).total * searched + (experiment.confirm.replicates or 1))
        * member_work(c.experiment)
        for c in (plan.arms | _tuned_references(plan)).values()
    )


def compare(
    engine: Engine,
    plan: Plan,
    searches: Mapping[str, Search],
    value: float | str | None,
    description: Description | None,
) -> tuple[Comparison, FinalFit]:
    chosen = _choose(engine, plan, searches)
    best = min(plan.arms, key=lambda arm: winners.loss(chosen[arm][0]))
    regularized = [arm for arm in plan.arms if arm != CONTROL] or [CONTROL]
    featured = min(regularized, key=lambda arm: winners.loss(chosen[arm][0]))
    choices = _choices(plan, chosen, featured)
    explained = _start_explaining(engine, plan, choices)
    results = confirm(engine, plan, choices)
    arms = {arm: _arm(plan, arm, searches[arm], results) for arm in plan.arms}
    separable = explained(arms, results)
    if description is not None and plan.experiment.model.kind == "linear":
        fits = _refit(engine, {arm: choices[arm] for arm in plan.arms})
        for arm, fit in fits.items():
            arms[arm].coefficients = explanations.coefficients(fit.detail, description.classes)
    else:
        fits = _refit(engine, {best: choices[best]})
    overall = _overall(plan, chosen, results, best)
    mean = results.get(MEAN_PREDICTOR)
    comparison = Comparison(
        value=value,
        experiment=plan.experiment,
        design=plan.design.model_copy(update={"separable": separable}),
        arms=arms,
        references={name: r.score for name, r in results.items() if name not in plan.arms},
        best=best,
        featured=featured,
        overall=overall.size(),
        overall_against_mean=change(overall, mean.test_loss) if mean else None,
    )
    return comparison, fits[best]


def _choose(engine: Engine, plan: Plan, searches: Mapping[str, Search]) -> dict[str, list[Trial]]:
    """Each tuned candidate's winner on all rows, then in each outer fold."""
    references = _tuned_references(plan)
    on_all_rows = {**searches, **{name: Search(c) for name, c in references.items()}}
    own = {
        name: [search, *(Search(search.candidate, outer) for outer in plan.outer_folds)]
        for name, search in on_all_rows.items()
    }
    # A few outer folds at a time keep the workers busy, and bound the curves held in memory.
    for start in range(0, 1 + len(plan.outer_folds), 16):
        rounds.run(
            engine, [search for group in own.values() for search in group[start : start + 16]]
        )
    return {
        name: [winners.winner(search.candidate.space, search.trials) for search in group]
        for name, group in own.items()
    }


def _choices(plan: Plan, chosen: Mapping[str, Sequence[Trial]], featured: str) -> dict[str, Choice]:
    choices = {}
    for name, candidate in (plan.arms | plan.references).items():
        trials = chosen.get(name) or (chosen[candidate.arm] if candidate.space else ())
        settings = [trial.setting for trial in trials] or [{}] * (1 + len(plan.outer_folds))
        choices[name] = Choice(candidate, settings[0], settings[1:])
    if (zeros := zero_started(plan.arms[featured])) is not None:
        control = choices.get(CONTROL, choices[featured])  # `study train` has none: its own rate
        rates = [{"lr": setting["lr"]} for setting in (control.setting, *control.in_folds)]
        choices["zero_init"] = Choice(replace(zeros, arm=CONTROL), rates[0], rates[1:])
        if featured != CONTROL:
            choices["zero_init_regularized"] = replace(choices[featured], candidate=zeros)
    return choices


def _arm(plan: Plan, arm: str, search: Search, results: Mapping[str, Confirmed]) -> ArmResult:
    own, space, count = results[arm], search.candidate.space, len(plan.arms)
    control = results.get(CONTROL) if arm != CONTROL else None
    mean, cautious = results.get(MEAN_PREDICTOR), winners.cautious(search.trials)
    rivals = [results[other].test_loss for other in plan.arms if other != arm]
    return ArmResult(
        space=space,
        trials=search.trials,
        winner=winners.winner(space, search.trials).number,
        cautious=cautious.number if cautious else None,
        importance=optuna_study.importance(space, search.trials),
        score=own.score,
        against_control=change(own.test_loss, control.test_loss, count - 1) if control else None,
        gap_change=(own.gap - control.gap).estimate() if control else None,
        against_mean=change(own.test_loss, mean.test_loss) if mean else None,
        rank=1
        + sum(change(rival, own.test_loss, count - 1).verdict == "helps" for rival in rivals),
    )


def _overall(
    plan: Plan, chosen: Mapping[str, Sequence[Trial]], results: Mapping[str, Confirmed], best: str
) -> Sample:
    """Choosing the arm is part of the search, so each outer fold makes that choice again."""
    if not plan.outer_folds:
        return results[best].test_loss
    arms = list(plan.arms)
    picks = np.argmin([[winners.loss(trial) for trial in chosen[arm][1:]] for arm in arms], axis=0)
    losses = [results[arms[pick]].test_loss.values[fold] for fold, pick in enumerate(picks)]
    return replace(results[best].test_loss, values=np.array(losses))


def _start_explaining(
    engine: Engine, plan: Plan, choices: Mapping[str, Choice]
) -> Callable[[Mapping[str, ArmResult], Mapping[str, Confirmed]], bool]:
    """Starts a linear model's paths. The function returned adds them to the arms, and says
    whether the classes are separable."""
    experiment, design = plan.experiment, plan.design
    if experiment.model.kind != "linear":
        return lambda arms, results: False
    paths = {
        arm: request
        for arm, candidate in plan.arms.items()
        if (request := explanations.path_request(candidate, choices[arm].setting))
    }
    ridges = [arm for arm in paths if explanations.is_ridge(plan.arms[arm])]
    strengths = [setting["lambda"] for arm in ridges for setting in paths[arm].settings]
    sparse = [arm for arm in paths if REGULARIZERS[arm].sparse and design.folds is not None]
    # A nested confirmation has folds of its own to count in.
    folds = draws("search", experiment.search.replicates)
    recounts = {
        arm: plan.arms[arm].request([choices[arm].setting], folds, "weights")
        for arm in (() if plan.outer_folds else sparse)
    }
    wait = engine.submit([*paths.values(), *recounts.values()])
    replicates = explanations.path_draws(next(iter(plan.arms.values())))
    pending = engine.pool.call(explanations.spectrum, experiment, replicates, strengths)

    def finish(arms: Mapping[str, ArmResult], results: Mapping[str, Confirmed]) -> bool:
        known, outcomes = pending.result(), iter(wait())
        for (arm, request), outcome in zip(paths.items(), outcomes, strict=False):
            arms[arm].path = explanations.path(
                request, outcome, known.freedom if arm in ridges else {}
            )
            arms[arm].prior = explanations.prior(
                plan.arms[arm], request, outcome, known, design.search_rows, design.classes
            )
        for arm in sparse:
            fits = next(outcomes).details[0] if recounts else results[arm].details
            arms[arm].selected = explanations.selected(list(fits))
        return known.separable

    return finish


def _refit(engine: Engine, choices: Mapping[str, Choice], attempts: int = 5) -> dict[str, FinalFit]:
    """All rows can make a rate unstable that the folds bore. Then it is halved, and recorded."""
    requests = [
        c.candidate.request([c.setting], [Draw("final")], "weights") for c in choices.values()
    ]
    fits = {}
    for (arm, choice), outcome in zip(choices.items(), engine.train(requests), strict=True):
        fits[arm] = FinalFit(arm, choice.setting, outcome.details[0, 0])
        if outcome.diverged.any():
            if not attempts or "lr" not in choice.setting:
                raise StudyError(f"The winner of the arm '{arm}' diverged when fitted on all rows.")
            slower = replace(choice, setting=choice.setting | {"lr": choice.setting["lr"] / 2})
            fits |= _refit(engine, {arm: slower}, attempts - 1)
    return fits
