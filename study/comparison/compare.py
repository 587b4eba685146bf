"""Runs one plan: searches, confirms, explains, and fits the recommended arm on all rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from study.comparison.confirm import Choice, Confirmed, confirm
from study.comparison.decay import measure_decay
from study.comparison.explanations import Explaining, coefficients
from study.comparison.gains import measure_gain
from study.comparison.plan import Plan
from study.comparison.profiles import start_profiles
from study.comparison.standings import Standings, by_accuracy
from study.data.replicate import Draw
from study.engine.engine import Engine
from study.engine.requests import MEAN_PREDICTOR
from study.errors import StudyError
from study.records import Comparison
from study.records.description import Description
from study.regularizers.base import Setting
from study.search.arms import Arm
from study.search.rounds import Search
from study.training.models import model_for
from study.training.outcome import Fitted

# Takes the arms for the search on all rows, and then those for each outer fold. Returns each arm's
# searches in the same order.
Tune = Callable[[Sequence[Mapping[str, Arm]]], Mapping[str, Sequence[Search]]]


@dataclass(frozen=True)
class FinalFit:
    """An arm's winner, fitted on all rows."""

    arm: str
    setting: Setting
    fitted: Fitted


def compare(
    engine: Engine,
    plan: Plan,
    tune: Tune,
    value: float | str | None,
    description: Description | None,
) -> tuple[Comparison, FinalFit]:
    searches = tune(plan.searched)
    choices = _choices(plan, searches)
    plan = replace(plan, arms={name: choices[name].arm for name in plan.arms})
    # Workers run the fits that explain the winners while the winners are being confirmed.
    linear = model_for(plan.experiment).has_coefficients
    explaining = Explaining(engine, plan, choices) if linear else None
    unexplained = {name: searches[name][0] for name in plan.arms if not linear}
    # A table's report has the coefficients of every arm. Otherwise one final fit is enough.
    table = description if linear else None
    refits = table and _start_refits(engine, {arm: choices[arm] for arm in plan.arms})
    profiles = start_profiles(engine, choices, unexplained)
    results = confirm(engine, plan, choices | _most_accurate(plan, searches))
    standings = Standings(plan, searches, results)
    recommended = standings.recommended
    refits = refits or _start_refits(engine, {recommended: choices[recommended]})
    zero_start = _zero_start(engine, plan, tune, standings.featured)
    references = {name: results[name] for name in plan.references} | zero_start
    if mean := references.get(MEAN_PREDICTOR):
        for score in (result.score for result in (results | zero_start).values()):
            losses = score.test_loss.mean, mean.score.test_loss.mean
            score.quality |= plan.task.quality_from_losses(*losses)
    arms = {name: standings.arm(name) for name in plan.arms}
    for name, profile in profiles().items():
        arms[name].profile = profile
    design = plan.design
    if own := results[next(iter(arms))].fits[0].structure:
        sizes = {"parameters": own.parameters, "weights": own.weights}
        design = design.model_copy(update={"structure": own, **sizes})
    if explaining:
        arms = {n: a.model_copy(update=explaining.arm(n, results[n])) for n, a in arms.items()}
        design = design.model_copy(update={"separable": explaining.summary.separable})
    judge, from_zero = standings.judge, [result.error for result in zero_start.values()]
    comparison = Comparison(
        value=value,
        experiment=plan.experiment,
        design=design,
        arms=arms,
        references={name: result.score for name, result in references.items()},
        best=standings.best,
        recommended=recommended,
        featured=standings.featured,
        overall=standings.overall(lambda result: result.test_loss).size(),
        overall_against_mean=standings.overall_against_mean,
        overall_errors=standings.overall_errors,
        zero_start_change=judge.change(from_zero[1], from_zero[0]) if from_zero[1:] else None,
    )
    if not linear:
        ranked = sorted(plan.arms, key=lambda name: searches[name][0].winner.error)
        comparison.gain = measure_gain(engine, plan, choices, results, standings.featured)
        comparison.decay = measure_decay(plan, results, [standings.featured, *ranked])
    fits = refits()
    if table:
        for arm, fit in fits.items():
            comparison.arms[arm].coefficients = coefficients(fit.fitted, table.classes)
    return comparison, fits[recommended]


def _winning(searches: Sequence[Search]) -> Choice:
    """The winning settings of these searches.

    The choice's arm carries the ranges with which the search on all rows ended.
    """
    first, *in_folds = (search.winner.setting for search in searches)
    return Choice(replace(searches[0].arm, space=searches[0].space), first, in_folds)


def _choices(plan: Plan, searches: Mapping[str, Sequence[Search]]) -> dict[str, Choice]:
    """The settings to confirm, by the name of their arm or reference.

    A reference has no search of its own if it equals one of the arms, or has nothing to tune.
    """
    return {
        name: _winning(searches.get(name) or searches[arm.name])
        if name in searches or arm.space
        else Choice(arm, {}, [{}] * len(plan.outer_folds))
        for name, arm in plan.places[0].items()
    }


def _most_accurate(plan: Plan, searches: Mapping[str, Sequence[Search]]) -> dict[str, Choice]:
    """Each arm's most accurate trial, for a classifier that is searched by its loss.

    The trial with the lowest loss may underfit, so this one is confirmed too.
    """
    choices = {}
    for name, arm in plan.arms.items():
        trials = [search.most_accurate for search in searches[name]]
        if arm.measure.metric or not all(trials):
            return {}
        first, *in_folds = (trial.setting for trial in trials if trial)
        choices[by_accuracy(name)] = Choice(arm, first, in_folds)
    return choices


def _zero_start(engine: Engine, plan: Plan, tune: Tune, arm: str) -> dict[str, Confirmed]:
    """Tunes the control and the featured arm again, from starting weights of zero.

    The searches' keys include the arm's name, because an extended study may feature another arm.
    """
    if not (places := plan.zero_started(arm)):
        return {}
    searches = tune([{f"{name} {arm}": own for name, own in place.items()} for place in places])
    return confirm(engine, plan, {name: _winning(searches[f"{name} {arm}"]) for name in places[0]})


def _start_refits(
    engine: Engine, choices: Mapping[str, Choice], attempts: int = 5
) -> Callable[[], dict[str, FinalFit]]:
    """Starts to fit the winners on all rows. The function returned waits for them.

    A learning rate that was stable on the folds can diverge on the full data. If it does, it is
    halved.
    """
    requests = [c.arm.request([c.setting], [Draw("final")], "model") for c in choices.values()]
    wait = engine.submit(requests)

    def refits() -> dict[str, FinalFit]:
        fits = {}
        for (arm, choice), outcome in zip(choices.items(), wait(), strict=True):
            fits[arm] = FinalFit(arm, choice.setting, outcome.fitted[0, 0])
            if not outcome.diverged.any():
                continue
            if not attempts or "lr" not in choice.setting:
                raise StudyError(f"The winner of the arm '{arm}' diverged when fitted on all rows.")
            slower = replace(choice, setting=choice.setting | {"lr": choice.setting["lr"] / 2})
            fits |= _start_refits(engine, {arm: slower}, attempts - 1)()
        return fits

    return refits
