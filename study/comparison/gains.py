"""Measures why a network gained. Whatever is chosen here is chosen on validation rows.

A confirmed model may have trained on the validation rows. So a temperature or a best epoch comes
from the same setting as the search trained it, and is then applied to the confirmed models.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from study.comparison import outputs
from study.comparison.confirm import Choice, Confirmed
from study.comparison.plan import Plan
from study.data.replicate import Draw, draws
from study.data.schemes import SCHEMES
from study.engine.engine import Engine
from study.engine.requests import Request
from study.records.gains import Calibration, EarlyStop, Gain, Pair, Seeds
from study.regularizers import CONTROL
from study.regularizers.base import Setting
from study.training.held_outputs import HeldOutputs
from study.training.outcome import HELD_OUT, TRAIN, Outcome, judged_column

VALIDATION_REPLICATES = 3
# Where each replicate has rows of its own, one in SEEDS of them is trained from that many seeds.
SEEDS, MOST_RESEEDED = 5, 10


def _held(outcome: Outcome) -> list[HeldOutputs] | None:
    """Each replicate's outputs, if all have sound ones."""
    held = [fit.held_outputs for fit in outcome.fitted[0]]
    return None if outcome.diverged.any() or not all(held) else held


@dataclass
class _Winner:
    """One arm's confirmed fits, and the further fits that explain them."""

    plan: Plan
    choice: Choice
    confirmed: Outcome
    validated: Sequence[Outcome] = ()  # one, or one for each outer fold
    reseeded: Sequence[Outcome] = ()

    @cached_property
    def held(self) -> list[HeldOutputs] | None:
        """Under the user's own loss, outputs count only if that is the usual loss after all."""
        if (held := _held(self.confirmed)) is None or not self.plan.experiment.model.loss:
            return held
        usual = [outputs.loss(each, self.plan.task.has_classes) for each in held]
        return held if np.allclose(usual, self.confirmed.final[0, :, HELD_OUT], 1e-3, 0) else None

    def validation_requests(self) -> list[Request]:
        count, choice = (
            min(self.plan.experiment.search.replicates, VALIDATION_REPLICATES),
            self.choice,
        )
        places: list[tuple[int | None, Setting]] = [*enumerate(choice.in_folds)]
        return [
            choice.arm.request([setting], draws("search", count, outer), "scores")
            for outer, setting in places or [(None, choice.setting)]
        ]

    def seed_requests(self) -> list[Request]:
        choice, replicates = self.choice, self.plan.experiment.confirm.replicates
        if SCHEMES[self.plan.design.scheme].shares_rows or not self.held:
            return []
        return [
            choice.arm.request(
                [choice.in_folds[number] if choice.in_folds else choice.setting],
                [Draw("confirm", number, again=again) for again in range(1, SEEDS)],
                "scores",
            )
            for number in range(min(max(replicates // SEEDS, 1), MOST_RESEEDED))
        ]

    def _for_each_replicate(self, values: Sequence[float]) -> np.ndarray:
        return np.broadcast_to(values, self.confirmed.final.shape[1])

    def calibration(self) -> tuple[float, float, float] | None:
        """The temperature, and the test log loss before and after it."""
        validation = [held for outcome in self.validated if (held := _held(outcome))]
        if not (self.held and validation) or len(validation) < len(self.validated):
            return None
        found = self._for_each_replicate([*map(outputs.temperature, validation)])
        before = [outputs.loss(held, True) for held in self.held]
        after = [outputs.loss(held, True, t) for held, t in zip(self.held, found, strict=True)]
        return float(np.median(found)), float(np.mean(before)), float(np.mean(after))

    def early_stop(self) -> EarlyStop | None:
        """None if the model was scored only once, as by a loop that reports only at its end."""
        column, curves = judged_column(self.plan.experiment.search.metric), self.confirmed.curves[0]
        errors = np.array([outcome.curves[0, ..., column].mean(0) for outcome in self.validated])
        is_known = np.isfinite(errors).all() and np.isfinite(curves[..., column]).all()
        if not (is_known and np.ptp(curves[..., TRAIN], axis=1).any()):
            return None
        best = errors.shape[1] - 1 - errors[:, ::-1].argmin(1)  # the last of those that tie
        places = self._for_each_replicate(best.tolist())
        return EarlyStop(
            epoch=self.choice.arm.fitter.epochs[np.sort(best)[len(best) // 2]],
            error=curves[np.arange(len(places)), places, column].mean(),
        )

    def variance(self) -> tuple[int, float] | None:
        """The number of seeds, and the part of the test error that is variance between them."""
        metric, held = self.choice.arm.measure.metric, self.held
        if not held or (metric and not self.choice.arm.measure.has_zero):  # the user's own metric
            return None
        groups = [held]
        if self.reseeded:
            groups = [
                [own, *(_held(more) or ())] for own, more in zip(held, self.reseeded, strict=False)
            ]
        if min(map(len, groups)) < 2:
            return None
        has_classes = self.plan.task.has_classes
        found = np.mean([outputs.variance(group, has_classes, metric) for group in groups])
        return (len(groups[0]), float(found)) if np.isfinite(found) else None


def measure_gain(
    engine: Engine,
    plan: Plan,
    choices: Mapping[str, Choice],
    results: Mapping[str, Confirmed],
    name: str,
) -> Gain | None:
    """Of the arm `name` over the control. None unless its test error is the lower one."""
    if CONTROL not in plan.arms or results[name].score.diverged or results[CONTROL].score.diverged:
        return None
    if results[name].score.error.mean >= results[CONTROL].score.error.mean:
        return None
    control, arm = (_Winner(plan, choices[n], results[n].outcome) for n in (CONTROL, name))
    is_calibrated = plan.task.has_classes and control.held and arm.held
    asked = (
        control.validation_requests(),
        arm.validation_requests() if is_calibrated else [],
        control.seed_requests(),
        arm.seed_requests(),
    )
    outcomes = iter(engine.fit([request for own in asked for request in own]))
    control.validated, arm.validated, control.reseeded, arm.reseeded = (
        [next(outcomes) for _ in own] for own in asked
    )
    gain = Gain(early_stop=control.early_stop())
    if is_calibrated and (first := control.calibration()) and (second := arm.calibration()):
        found, before, after = (Pair(control=a, arm=b) for a, b in zip(first, second, strict=True))
        gain.calibration = Calibration(temperature=found, before=before, after=after)
    if (without := control.variance()) and (own := arm.variance()):
        gain.seeds = Seeds(count=own[0], variance=Pair(control=without[1], arm=own[1]))
    return gain
