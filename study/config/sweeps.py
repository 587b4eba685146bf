"""A sweep's values, as they are labelled and plotted."""

from study.config.defaults import lookup
from study.config.experiment import Experiment
from study.config.loading import sweep_points


def _own_values(experiment: Experiment, key: str) -> list[object]:
    return [lookup(point.model_dump(), key) for point in sweep_points(experiment)]


def sweep_values(experiment: Experiment) -> list[float | str | None]:
    """The varied value at each point of the sweep, as a number if possible.

    None without a sweep.
    """
    if experiment.vary is None:
        return [None]
    values = _own_values(experiment, experiment.vary.setting)
    layers = [value for value in values if isinstance(value, tuple)]
    if not layers:
        return [
            v if isinstance(v, int | float) and not isinstance(v, bool) else str(v) for v in values
        ]
    if all(widths == widths[:1] * len(layers[0]) for widths in layers):  # [64, 64] is the width 64
        return [widths[0] for widths in layers]
    return [",".join(map(str, widths)) for widths in layers]


def lead_point(experiment: Experiment) -> int:
    """The point with the experiment's own value, or else the first. It gives the headline."""
    if experiment.vary is None:
        return 0
    values = _own_values(experiment, experiment.vary.setting)
    own = lookup(experiment.model_dump(), experiment.vary.setting)
    # For a table, the largest value comes nearest to using all rows.
    if own is None and experiment.vary.setting == "data.train_rows":
        own = max(value or 0 for value in values if isinstance(value, int | None))
    return values.index(own) if own in values else 0
