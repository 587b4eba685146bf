"""How numbers, settings and names are written, in the report and in the terminal."""

import math
import re
from collections.abc import Iterable, Sequence

from study.records import Comparison, Estimate
from study.records.measure import Measure
from study.regularizers import CONTROL, strength_named
from study.regularizers.base import Setting

ABSENT = "–"
DIGITS = 3  # the usual number of significant digits
# The words for each `Change.answer`. EFFECTS follow an arm's name, and VERDICTS go in tables.
EFFECTS = {
    "helps": "helps",
    "negligible": "has an effect too small to matter",
    "undecided": "has an undecided effect",
    "no_clear_effect": "has no clear effect",
    "hurts": "hurts",
}
VERDICTS = {
    "helps": "helps",
    "negligible": "too small to matter",
    "undecided": "undecided",
    "no_clear_effect": "no clear effect",
    "hurts": "hurts",
}

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# An underscore inside a word is never emphasis, and reads better unescaped.
_MARKUP = re.compile(r"[\\`*\[\]|#]|(?<![^\W_])_|_(?![^\W_])")
# Some renderers make links of addresses and of @names, and pictures of words such as :smile:.
# MLflow's also shows the backslash before a dollar sign. So these become character references.
_AUTOMATIC = re.compile(r"[@$~]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_LIST_MARKER = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+=])")


def number(value: float | None, digits: int = DIGITS) -> str:
    """The value with this many significant digits."""
    if value is None or math.isnan(value):
        return ABSENT
    size = float(f"{abs(value):.{digits}g}")
    if math.isinf(size):
        text = "∞"
    elif 1e3 <= size < 1e7:
        text = f"{size:,.12g}"
    else:
        text = re.sub(r"e\+?(-?)0*", r"e\1", f"{size:.{digits}g}")
    return f"−{text}" if value < 0 else text


def distinct_numbers(values: Sequence[float], most_digits: int = 6) -> list[str]:
    """The values, with more digits than usual if some that differ would otherwise look equal.

    If `most_digits` digits tell no more of them apart, they keep the usual number of digits.
    """
    written = ([number(v, digits) for v in values] for digits in range(DIGITS, most_digits + 1))
    return max(written, key=lambda texts: len(set(texts)))


def signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value)


def signed_mean(change: Estimate) -> str:
    """A mean change. Changes that cancel leave only rounding error, which is written as 0."""
    width = (change.high or 0) - (change.low or 0)
    return signed(change.mean if abs(change.mean) > 1e-9 * width else 0)


def span(low: float, high: float) -> str:
    """Such as "1 to 2", or one number if both would be written alike."""
    return " to ".join(dict.fromkeys((number(low), number(high))))


def movement(before: float, after: float) -> str:
    """Such as "falls from 2 to 1", or "stays at 1" if both would be written alike."""
    if number(before) == number(after):
        return f"stays at {number(after)}"
    return f"{'falls' if after < before else 'rises'} from {span(before, after)}"


def ends(estimate: Estimate) -> str:
    """The interval alone, or nothing if there is none. A very narrow one reads like "± 0.002"."""
    if estimate.low is None or estimate.high is None:
        return ""
    if number(estimate.low) == number(estimate.high):
        return f"± {number(max(estimate.mean - estimate.low, estimate.high - estimate.mean), 2)}"
    return span(estimate.low, estimate.high)


def interval(e: Estimate) -> str:
    """A mean, with its interval in brackets if it has one."""
    return f"{number(e.mean)} ({ends(e)})" if ends(e) else number(e.mean)


def percent(share: float) -> str:
    """A share as a percentage. It is never rounded to 0% or 100% unless it is exactly that."""
    if 0.9999 < share < 1:
        return "over 99.99%"
    if 0 < share < 0.0001:
        return "under 0.01%"
    nearest = min(abs(share), abs(1 - share))
    digits = 0 if nearest == 0 or nearest >= 0.01 else 1 if nearest >= 0.001 else 2
    return f"{100 * share:.{digits}f}%".replace("-", "−")


def relative(loss: float, baseline: float) -> str:
    """Such as "7% lower" or "40 times higher". A loss that is not positive has no ratio."""
    if loss == baseline:
        return "the same"
    direction = "lower" if loss < baseline else "higher"
    small, large = sorted((loss, baseline))
    if small <= 0:
        return f"{number(large - small)} {direction}"
    if large >= 2 * small:
        return f"{number(float(f'{large / small:.2g}'))} times {direction}"
    return f"{percent(abs(loss / baseline - 1))} {direction}"


def measured(measure: Measure, error: float) -> str:
    """An error, written as its metric. A share gets four decimals, to tell good models apart."""
    return f"{measure.shown(error):.4f}" if measure.is_share else number(error)


def measured_pair(measure: Measure, first: float, second: float) -> list[str]:
    """Two errors as `measured` writes them, but with more digits if that tells them apart."""
    usual = [measured(measure, first), measured(measure, second)]
    longer = distinct_numbers([measure.shown(first), measure.shown(second)], most_digits=7)
    return longer if usual[0] == usual[1] and longer[0] != longer[1] else usual


def symbol(key: str) -> str:
    return strength_named(key).symbol or key


def setting(params: Setting) -> str:
    """Such as "λ = 3, lr = 0.003": the strengths first, and the learning rate last."""
    written = {k: f"{v:,.0f}" if strength_named(k).whole else number(v) for k, v in params.items()}
    keys = sorted(params, key=lambda key: key == "lr")
    return ", ".join(f"{symbol(key)} = {written[key]}" for key in keys)


def is_as_built(comparison: Comparison) -> bool:
    """Whether the control has dropout of its own, and so cannot be called unregularized."""
    structure = comparison.design.structure
    return CONTROL in comparison.arms and structure is not None and structure.has_dropout


def label(comparison: Comparison, arm: str) -> str:
    """An arm's name within a sentence."""
    if arm == CONTROL and is_as_built(comparison):
        return "the module as built"
    return comparison.experiment.regularizer(arm).label


def title(comparison: Comparison, arm: str) -> str:
    """An arm's name in a table or a legend."""
    return capital(re.sub(r"^(the|a) ", "", label(comparison, arm)))


def baseline(comparison: Comparison) -> str:
    """The name of the model that ignores the features, such as "predicting the mean"."""
    return comparison.task.baseline or "a constant prediction"


def swept(value: float | str | None) -> str:
    """One value of a sweep, in full."""
    return f"{value:.12g}" if isinstance(value, int | float) else str(value)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(items: Iterable[str], limit: int = 12) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    names = list(items)
    if len(names) > limit:
        names = [*names[:limit], f"{len(names) - limit:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def shortened(names: Sequence[str], letters: int = 24) -> list[str]:
    """Long names without their middles, for a legend. Names that would become equal stay whole."""
    half = letters // 2
    cut = [name if len(name) <= letters else f"{name[: half - 1]}…{name[-half:]}" for name in names]
    return [own if cut.count(own) == 1 else name for own, name in zip(cut, names, strict=True)]


def as_markdown(text: str) -> str:
    """The text on one line, with nothing left that Markdown would take for markup."""
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(text.split())).translate(_ENTITIES)
    escaped = _AUTOMATIC.sub(lambda found: f"&#{ord(found[0])};", escaped)
    return _LIST_MARKER.sub(r"\1\\\2", escaped)
