"""Why a network gained, as parts of the gain and in sentences."""

from collections.abc import Iterator
from dataclasses import dataclass

from study.records import Comparison, Score
from study.records.gains import WIDEST_TEMPERATURE, Pair
from study.regularizers import CONTROL
from study.report.wording import label, movement, number, percent

MOST_CAUSES = 2
LEAST_SHARE = 0.25  # of the gain, for a cause to be named in the answer


@dataclass(frozen=True)
class Part:
    """One part of the gain: an error that is lower with the arm than with the control."""

    name: str
    note: str  # what the error is
    errors: Pair
    cause: str  # a clause that follows "of the gain"
    is_score: bool = True  # False for a difference of two scores


def _training_error(comparison: Comparison, score: Score) -> float | None:
    measure = comparison.measure
    if not measure.metric:
        return score.train_loss.mean
    band = score.curves and score.curves.train_metric
    return float(measure.shown(band.mean[-1])) if band else None


def total(comparison: Comparison) -> Pair:
    """The test errors of the control and of the featured arm."""
    control, arm = (comparison.arms[n].score.error.mean for n in (CONTROL, comparison.featured))
    return Pair(control=control, arm=arm)


def _less(first: Pair, second: Pair) -> Pair:
    return Pair(control=first.control - second.control, arm=first.arm - second.arm)


def _fit_and_gap(comparison: Comparison) -> Iterator[Part]:
    scores = (comparison.arms[name].score for name in (CONTROL, comparison.featured))
    control, arm = (_training_error(comparison, score) for score in scores)
    if control is None or arm is None:
        return
    what, fit = comparison.measure.label, Pair(control=control, arm=arm)
    yield Part("Better fit", f"the training {what}", fit, "is a better fit to the training rows")
    yield Part(
        "Smaller gap",
        f"between test and training {what}",
        _less(total(comparison), fit),
        f"is a smaller gap between test and training {what}",
        is_score=False,
    )


def _calibration(comparison: Comparison) -> Iterator[Part]:
    """A temperature changes the log loss, and leaves the order of the classes as it is."""
    if not (own := comparison.gain and comparison.gain.calibration) or comparison.measure.metric:
        return
    yield Part(
        "Calibration",
        "the test loss that one temperature removes",
        _less(own.before, own.after),
        "is better calibration, which dividing the logits by one temperature also gives",
        is_score=False,
    )
    yield Part(
        "Discrimination",
        "the test loss that is left after the temperature",
        _less(total(comparison), _less(own.before, own.after)),
        "is telling the classes apart better, which no rescaling of the logits gives",
    )


def _early_stop(comparison: Comparison) -> Iterator[Part]:
    if stop := comparison.gain and comparison.gain.early_stop:
        yield Part(
            "Stopping the control early",
            f"the control at the end, and at epoch {stop.epoch:,}",
            Pair(control=total(comparison).control, arm=stop.error),
            f"comes for free by stopping the control at epoch {stop.epoch:,}",
        )


def _seeds(comparison: Comparison) -> Iterator[Part]:
    if seeds := comparison.gain and comparison.gain.seeds:
        yield Part(
            "Variance between seeds",
            f"what averaging the outputs of {seeds.count} seeds gains",
            seeds.variance,
            "is less variance between seeds",
            is_score=False,
        )


def views(comparison: Comparison) -> list[list[Part]]:
    """Separate ways of looking at one gain. Where a view has two parts, they add up to it."""
    if comparison.gain is None:
        return []
    each = (list(view(comparison)) for view in (_fit_and_gap, _calibration, _early_stop, _seeds))
    return list(filter(None, each))


def is_clear(comparison: Comparison) -> bool:
    """Whether the arm clearly helps. Shares of a gain that may be zero would mean nothing."""
    change = comparison.arms[comparison.featured].against_control
    return comparison.gain is not None and change is not None and change.verdict == "helps"


def share(comparison: Comparison, part: Part) -> float:
    return part.errors.gain / total(comparison).gain


def causes(comparison: Comparison) -> str | None:
    """The largest causes of a clear gain, at most one from each view."""
    if not is_clear(comparison):
        return None

    def size(part: Part) -> float:
        return min(share(comparison, part), 1)

    # If several causes each cover the whole gain, those from later views are more informative.
    leading = [max(view, key=size) for view in reversed(views(comparison))]
    named = [p for p in sorted(leading, key=size, reverse=True) if size(p) >= LEAST_SHARE]
    if not named:
        return None
    first, *others = named[:MOST_CAUSES]

    def amount(part: Part) -> str:
        return "all" if size(part) == 1 else percent(size(part))

    further = (f"Looked at another way, {amount(part)} of it {part.cause}." for part in others)
    return " ".join([f"{amount(first).capitalize()} of the gain {first.cause}.", *further])


def _temperature(value: float) -> str:
    return f"{number(value)} or more" if value > 0.99 * WIDEST_TEMPERATURE else number(value)


def calibration(comparison: Comparison) -> str | None:
    if not (own := comparison.gain and comparison.gain.calibration):
        return None
    name, found = label(comparison, comparison.featured), own.temperature
    return (
        f"The temperature that suits the validation rows is {_temperature(found.control)} for the "
        f"control, and {_temperature(found.arm)} with {name}. Above 1, a model is overconfident. "
        "When the logits are divided by it, the control's test log loss "
        f"{movement(own.before.control, own.after.control)}. With {name}, it "
        f"{movement(own.before.arm, own.after.arm)}."
    )
