"""How the confirmed arms stand against the control, the constant prediction and one another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from study.comparison.confirm import Confirmed
from study.comparison.intervals import Sample
from study.comparison.plan import Plan
from study.comparison.verdicts import Judge, recommend
from study.engine.requests import MEAN_PREDICTOR
from study.records import AccuracyWinner, ArmResult, Change, Estimate
from study.records.measure import Measure, loss_measure
from study.regularizers import CONTROL
from study.search import optuna_study, winners
from study.search.rounds import Search
from study.tasks.metrics import ACCURACY


def by_accuracy(arm: str) -> str:
    """The name under which an arm's most accurate trial is confirmed."""
    return f"{arm} by accuracy"


@dataclass(frozen=True)
class Standings:
    plan: Plan
    searches: Mapping[str, Sequence[Search]]  # on all rows, and then in each outer fold
    results: Mapping[str, Confirmed]

    def _judge(self, measure: Measure, of: Callable[[Confirmed], Sample]) -> Judge:
        mean = self.results.get(MEAN_PREDICTOR)
        guessing = float(of(mean).values.mean()) if mean else 0
        return Judge(measure, self.plan.experiment.confirm.margin, guessing)

    @cached_property
    def judge(self) -> Judge:
        return self._judge(next(iter(self.plan.arms.values())).measure, lambda own: own.error)

    @cached_property
    def _validation(self) -> list[dict[str, float]]:
        """The winners' errors on all rows, and then in each outer fold."""
        return [
            {arm: self.searches[arm][at].winner.error for arm in self.plan.arms}
            for at in range(len(self.plan.places))
        ]

    def _first(self, arms: Sequence[str], place: int = 0) -> str:
        return min(arms, key=self._validation[place].__getitem__)

    @property
    def best(self) -> str:
        return self._first(list(self.plan.arms))

    def _recommended(self, place: int) -> str:
        errors, best = self._validation[place], self._first(list(self.plan.arms), place)
        margin = self.judge.margin(errors[best], self.results[best].error.row_spread)
        return recommend(self.plan.experiment, errors, margin)

    @property
    def recommended(self) -> str:
        return self._recommended(0)

    @property
    def featured(self) -> str:
        regularized = [arm for arm in self.plan.arms if arm != CONTROL]
        is_off = regularized and self.recommended == CONTROL
        return self._first(regularized) if is_off else self.recommended

    def _picked(self, pick: Callable[[int], str], of: Callable[[Confirmed], Sample]) -> Sample:
        """The scores of the arm that `pick` names for each place.

        Choosing an arm is part of the search, so each outer fold makes that choice again. Place 0
        is the search on all rows, and the outer folds follow it.
        """
        whole = of(self.results[pick(0)])
        folds = [of(self.results[pick(1 + fold)]) for fold in self.plan.outer_folds]
        if not folds:
            return whole
        whole = replace(whole, values=np.array([own.values[at] for at, own in enumerate(folds)]))
        if whole.out_of_fold is None:
            return whole
        errors = [own.out_of_fold.errors[at] for at, own in enumerate(folds) if own.out_of_fold]
        return replace(whole, out_of_fold=replace(whole.out_of_fold, errors=np.array(errors)))

    def overall(self, of: Callable[[Confirmed], Sample]) -> Sample:
        """The test scores to expect from the recommendation, including its choice of arm."""
        return self._picked(self._recommended, of)

    @property
    def overall_errors(self) -> dict[str, Estimate]:
        def by(metric: str) -> Estimate:
            return self.overall(lambda own: own.errors[metric]).size()

        scored = [self.results[arm].errors for arm in self.plan.arms]
        return {name: by(name) for name in scored[0] if all(name in own for own in scored)}

    def _against_mean(self, error: Sample) -> Change | None:
        mean = self.results.get(MEAN_PREDICTOR)
        return self.judge.change(error, mean.error) if mean else None

    @property
    def overall_against_mean(self) -> Change | None:
        return self._against_mean(self.overall(lambda own: own.error))

    @property
    def _comparisons(self) -> int:
        return len(self.plan.arms) - 1

    def arm(self, name: str) -> ArmResult:
        search, own, judge = self.searches[name][0], self.results[name], self.judge
        cautious = winners.cautious(search.arm.regularizer, search.trials)
        rivals = [self.results[other].error for other in self.plan.arms if other != name]
        changes = [judge.change(rival, own.error, self._comparisons) for rival in rivals]
        result = ArmResult(
            space=search.space,
            extended=[key for key, axis in search.space.items() if axis != search.arm.space[key]],
            trials=search.trials,
            winner=search.winner.number,
            cautious=cautious.number if cautious else None,
            importance=optuna_study.importance(search.space, search.trials),
            score=own.score,
            against_control=None,
            gap_change=None,
            against_mean=self._against_mean(own.error),
            rank=1 + sum(change.verdict == "helps" for change in changes),
            by_accuracy=self._by_accuracy(name),
        )
        if name != CONTROL and (control := self.results.get(CONTROL)):
            result.against_control = judge.change(own.error, control.error, self._comparisons)
            result.gap_change = (own.gap - control.gap).estimate()
            if judge.measure.metric:
                loss = loss_measure(self.plan.experiment, self.plan.design.classes)
                result.loss_change = self._judge(loss, lambda each: each.test_loss).change(
                    own.test_loss, control.test_loss, self._comparisons
                )
        if parts := [part for part in search.arm.regularizer.parts if part in self.plan.arms]:
            best = self._picked(lambda place: self._first(parts, place), lambda each: each.error)
            result.best_part = self._first(parts)
            result.against_best_part = judge.change(own.error, best, self._comparisons)
        return result

    def _by_accuracy(self, name: str) -> AccuracyWinner | None:
        own, control = (self.results.get(by_accuracy(arm)) for arm in (name, CONTROL))
        trial = self.searches[name][0].most_accurate
        if not (own and trial and (error := own.errors.get(ACCURACY.name))):
            return None
        change = None
        if control and name != CONTROL:
            judge = Judge(Measure(ACCURACY), self.judge.share)
            change = judge.change(error, control.errors[ACCURACY.name], self._comparisons)
        return AccuracyWinner(
            trial=trial.number, params=own.score.params, error=error.size(), against_control=change
        )
