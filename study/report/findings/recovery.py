"""Which arm finds the weights that truly matter. That is known only for sparse synthetic data."""

from study.config.data import SyntheticData
from study.records import Comparison, PathPoint
from study.report.wording import capital, label, listing, number, percent

_MOST_OTHERS = 3


def recoveries(comparison: Comparison) -> dict[str, PathPoint]:
    """Each arm's winner, the best at finding the true weights first (by its F1 score)."""

    def f1(point: PathPoint) -> float:
        precision, recall = point.precision or 0, point.recall or 0
        return 2 * precision * recall / (precision + recall) if recall else 0

    points = {
        name: point
        for name, arm in comparison.arms.items()
        if arm.path and (point := arm.path.at_winner) and point.recall is not None
    }
    return dict(sorted(points.items(), key=lambda item: -f1(item[1])))


def true_weights(comparison: Comparison) -> str | None:
    data, points = comparison.experiment.data, recoveries(comparison)
    if not (points and isinstance(data, SyntheticData)):
        return None
    true = f"the {data.nonzero} true weight{'s' * (data.nonzero != 1)}"
    selecting = [name for name, point in points.items() if 0 < point.nonzeros < data.features]
    if not selecting:
        return f"No arm picks out {true}: each keeps all {data.features:,} weights, or none."
    best, *others = selecting
    text = capital(
        f"{label(comparison, best)} {'is best at finding' if others else 'looks for'} {true}: "
        f"on average it keeps {number(points[best].nonzeros)} of the {data.features:,} weights, "
        f"with {percent(points[best].recall or 0)} of the true ones among them."
    )
    kept = [
        f"{label(comparison, name)} keeps {number(points[name].nonzeros)} "
        f"({percent(points[name].recall or 0)} of the true ones)"
        for name in others[:_MOST_OTHERS]
    ]
    return f"{text} {capital(listing(kept))}." if kept else text
