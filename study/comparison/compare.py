"""From one plan's finished searches to its `Comparison` and its final fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from study.comparison.confirm import Choice, Confirmed, confirm
from study.comparison.explanations import Explaining, coefficients
from study.comparison.intervals import Sample, change
from study.comparison.plan import Plan, zero_started
from study.data.replicate import Draw
from study.engine.engine import Engine
from study.engine.requests import MEAN_PREDICTOR
from study.errors import StudyError
from study.records import ArmResult, Comparison, Trial
from study.records.description import Description
from study.regularizers import CONTROL
from study.regularizers.base import Setting
from study.search import optuna_study, winners
from study.search.rounds import Search
from study.training.models import model_for
from study.training.outcome import Fitted


@dataclass(frozen=True)
class FinalFit:
    """An arm's winner, fitted on all rows."""

    arm: str
    setting: Setting
    fitted: Fitted


def compare(
    engine: Engine,
    plan: Plan,
    searches: Mapping[str, Sequence[Search]],
    value: float | str | None,
    description: Description | None,
) -> tuple[Comparison, FinalFit]:
    """`searches` has each arm's and reference's search on all rows, then in each outer fold."""
    chosen = {
        name: [winners.winner(search.arm.space, search.trials) for search in own]
        for name, own in searches.items()
    }
    best = min(plan.arms, key=lambda arm: winners.loss(chosen[arm][0]))
    regularized = [arm for arm in plan.arms if arm != CONTROL] or [CONTROL]
    featured = min(regularized, key=lambda arm: winners.loss(chosen[arm][0]))
    choices = _choices(plan, chosen, featured)
    linear = model_for(plan.experiment).has_coefficients
    explaining = Explaining(engine, plan, choices) if linear else None  # it runs meanwhile
    results = confirm(engine, plan, choices)
    arms = {arm: _arm(plan, searches[arm][0], results) for arm in plan.arms}
    design = plan.design
    if own := results[next(iter(arms))].fits[0].structure:
        sizes = {"parameters": own.parameters, "weights": own.weights}
        design = design.model_copy(update={"structure": own, **sizes})
    if explaining:
        arms = {n: a.model_copy(update=explaining.arm(n, results[n])) for n, a in arms.items()}
        design = design.model_copy(update={"separable": explaining.summary.separable})
    if linear and description:
        fits = _refit(engine, {arm: choices[arm] for arm in plan.arms})
        for arm, fit in fits.items():
            arms[arm].coefficients = coefficients(fit.fitted, description.classes)
    else:
        fits = _refit(engine, {best: choices[best]})
    overall = _overall(plan, chosen, results, best)
    mean = results.get(MEAN_PREDICTOR)
    comparison = Comparison(
        value=value,
        experiment=plan.experiment,
        design=design,
        arms=arms,
        references={name: r.score for name, r in results.items() if name not in plan.arms},
        best=best,
        featured=featured,
        overall=overall.size(),
        overall_against_mean=change(overall, mean.test_loss) if mean else None,
    )
    return comparison, fits[best]


def _choices(plan: Plan, chosen: Mapping[str, Sequence[Trial]], featured: str) -> dict[str, Choice]:
    choices = {}
    for name, arm in (plan.arms | plan.references).items():
        trials = chosen.get(name) or (chosen[arm.name] if arm.space else ())
        settings = [trial.setting for trial in trials] or [{}] * (1 + len(plan.outer_folds))
        choices[name] = Choice(arm, settings[0], settings[1:])
    if (zeros := zero_started(plan.arms[featured])) is not None:
        control = choices.get(CONTROL, choices[featured])  # `study train` has none: its own rate
        rates = [{"lr": setting["lr"]} for setting in (control.setting, *control.in_folds)]
        choices["zero_init"] = Choice(replace(zeros, name=CONTROL), rates[0], rates[1:])
        if featured != CONTROL:
            choices["zero_init_regularized"] = replace(choices[featured], arm=zeros)
    return choices


def _arm(plan: Plan, search: Search, results: Mapping[str, Confirmed]) -> ArmResult:
    arm, space, count = search.arm.name, search.arm.space, len(plan.arms)
    own = results[arm]
    control = results.get(CONTROL) if arm != CONTROL else None
    mean, cautious = (
        results.get(MEAN_PREDICTOR),
        winners.cautious(search.arm.regularizer, search.trials),
    )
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


def _refit(engine: Engine, choices: Mapping[str, Choice], attempts: int = 5) -> dict[str, FinalFit]:
    """A learning rate that was stable on the folds can diverge on all rows. Then it is halved."""
    requests = [c.arm.request([c.setting], [Draw("final")], "model") for c in choices.values()]
    fits = {}
    for (arm, choice), outcome in zip(choices.items(), engine.fit(requests), strict=True):
        fits[arm] = FinalFit(arm, choice.setting, outcome.fitted[0, 0])
        if outcome.diverged.any():
            if not attempts or "lr" not in choice.setting:
                raise StudyError(f"The winner of the arm '{arm}' diverged when fitted on all rows.")
            slower = replace(choice, setting=choice.setting | {"lr": choice.setting["lr"] / 2})
            fits |= _refit(engine, {arm: slower}, attempts - 1)
    return fits
