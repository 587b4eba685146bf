"""What regularization does to the weights: their paths, which survive, and the model's capacity."""

from collections.abc import Iterator

from study.records import Comparison, Record, WeightPath
from study.report.blocks import Block, Cell, Paragraph, TableBlock
from study.report.figures.charts import (
    HELD_OUT,
    PALE,
    PALETTE,
    Chart,
    Dots,
    Line,
    Mark,
    Panel,
    Rule,
    Scale,
    colour,
)
from study.report.findings.edges import trial
from study.report.sections.cells import arm_cell, axis_scale
from study.report.wording import ABSENT, count, number, percent, title

NAMED_PATHS, MOST_SELECTED = 6, 12


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    paths = {name: arm.path for name, arm in main.arms.items() if arm.path and arm.path.points[1:]}
    if paths:
        yield _paths(main, paths, named=record.description is not None)
    yield from _recovery(main, paths)
    yield from _selected(main)
    if any(arm.coefficients for arm in main.arms.values()):
        yield Paragraph(
            "The file coefficients.csv has the fitted weights, in the data's own units. Those of "
            f"the recommended model are in the rows of the arm “{main.recommended}”."
        )


def _paths(comparison: Comparison, paths: dict[str, WeightPath], named: bool) -> Chart:
    leading = paths.get(comparison.featured) or next(iter(paths.values()))
    weights = (leading.at_winner or leading.points[0]).weights
    largest = sorted(zip(weights, leading.features, strict=True), key=lambda w: -abs(w[0]))
    names = [feature for weight, feature in largest[:NAMED_PATHS] if weight and named]
    shades = dict(zip(names, PALETTE[1:], strict=False))
    panels = []
    for name, path in paths.items():
        arm, key = comparison.arms[name], comparison.experiment.regularizer(name).strength or ""
        strengths = [point.strength for point in path.points]
        marks: list[Mark] = []
        for at, feature in enumerate(path.features):
            values = [point.weights[at] for point in path.points]
            if feature in shades:
                text = feature if len(feature) <= 24 else f"{feature[:23]}…"
                marks.append(Line(strengths, values, shades[feature], text))
            elif path.relevant and path.relevant[at]:
                marks.append(Line(strengths, values, HELD_OUT, "truly non-zero"))
            else:
                text = "truly zero" if path.relevant else ""
                marks.append(
                    Line(
                        strengths,
                        values,
                        PALE if path.relevant or named else colour(comparison, name),
                        text,
                        style="thin",
                    )
                )
        marks.append(Rule("x", arm.score.params[key], "winner"))
        panels.append(
            Panel(title(comparison, name), axis_scale(key, arm.space[key]), Scale("weight"), marks)
        )
    which = (
        "the largest weights"
        if len(leading.features) < comparison.design.weights
        else "the weights"
    )
    caption = f"How {which} move with the strength, in one replicate"
    caption += ", for standardized features." if named else "."
    return Chart("paths", caption, panels, columns=2 if len(panels) in (2, 4) else 3)


def _recovery(comparison: Comparison, paths: dict[str, WeightPath]) -> Iterator[Block]:
    rows: list[list[str | Cell]] = [
        [
            arm_cell(comparison, name),
            number(point.nonzeros),
            _share(point.recall),
            _share(point.precision),
        ]
        for name, path in paths.items()
        if (point := path.at_winner) and point.recall is not None and path.relevant
    ]
    if rows:
        yield TableBlock(
            ["Winner", "Non-zero weights", "True weights found", "Kept weights that are true"],
            rows,
            "How well the truly non-zero weights were found: recall and precision, as means over "
            "the search's replicates. An arm that keeps every weight finds them all, trivially.",
        )


def _share(value: float | None) -> Cell:
    return Cell(ABSENT) if value is None else Cell(percent(value), bar=value)


def _selected(comparison: Comparison) -> Iterator[Block]:
    arms = {name: arm.selected for name, arm in comparison.arms.items() if arm.selected}
    features = dict.fromkeys(f for shares in arms.values() for f, share in shares.items() if share)
    ranked = sorted(features, key=lambda f: -sum(shares.get(f, 0) for shares in arms.values()))
    if not ranked:
        return
    rows: list[list[str | Cell]] = [
        [feature, *(_share(shares.get(feature, 0)) for shares in arms.values())]
        for feature in ranked[:MOST_SELECTED]
    ]
    caption = "The share of folds in which each feature kept a non-zero weight."
    if rest := len(ranked[MOST_SELECTED:]):
        caption += f" Not shown: {count(rest, 'more feature')}, kept no more often."
    yield TableBlock(["Feature", *(title(comparison, name) for name in arms)], rows, caption)


def capacity(record: Record) -> Iterator[Block]:
    main, design = record.main, record.main.design
    panels = list(_capacity_panels(main))
    if not panels:
        return
    yield Paragraph(
        f"The model has {count(design.parameters, 'parameter')} for "
        f"{count(design.train_rows, 'training row')}. Regularization leaves that count as it is, "
        "and limits how much of it the model can use."
    )
    freedom = {
        name: arm.path.at_winner.degrees_of_freedom
        for name, arm in main.arms.items()
        if arm.path and arm.path.at_winner and arm.path.at_winner.degrees_of_freedom is not None
    }
    winners = {name: trial(arm, arm.winner) for name, arm in main.arms.items()}
    rows: list[list[str | Cell]] = [
        [
            arm_cell(main, name),
            f"{round(winner.nonzeros or 0, 1):,.12g} of {design.weights:,}",
            *[number(freedom.get(name))] * bool(freedom),
            number(winner.weight_norm),
            number(winner.gap),
        ]
        for name, winner in winners.items()
    ]
    head = ["Winner", "Non-zero weights", *["Degrees of freedom"] * bool(freedom), "‖w‖", "Gap"]
    yield TableBlock(
        head, rows, "Means over the search's replicates, so the gap is that of validation."
    )
    caption = "The gap against capacity, as the strength varies. Stars are winners."
    if freedom:
        caption += " Degrees of freedom are those of converged ridge at the same λ: Σ d²/(d² + nλ)."
    yield Chart("capacity", caption, panels, columns=3, height=1.7, share_y=True)


def _capacity_panels(comparison: Comparison) -> Iterator[Panel]:
    measures: dict[str, list[Mark]] = {}
    for name in comparison.arms:
        if found := _capacity(comparison, name):
            measures.setdefault(found[0], []).extend(found[1])
    for measure, marks in measures.items():
        yield Panel("", Scale(measure), Scale("gap", log=True), marks)


def _capacity(comparison: Comparison, name: str) -> tuple[str, list[Mark]] | None:
    """The arm's best measure of capacity, and its gaps against that."""
    sparse, shade = comparison.experiment.regularizer(name).sparse, colour(comparison, name)
    arm = comparison.arms[name]
    path, winner = arm.path, trial(arm, arm.winner)
    if path and path.at_winner and (sparse or path.at_winner.degrees_of_freedom is not None):
        points = [path.at_winner, *path.points]
        x = [point.nonzeros if sparse else point.degrees_of_freedom for point in points]
        y: list[float | None] = [point.val_loss - point.train_loss for point in points]
        every: Mark = Line(x[1:], y[1:], shade, title(comparison, name))
        measure = "non-zero weights" if sparse else "effective degrees of freedom"
    else:
        trials = [winner, *(each for each in arm.trials if each.state == "complete")]
        if comparison.experiment.regularizer(name).strength is None or len(trials) < 3:
            return None
        x = [each.nonzeros if sparse else each.weight_norm for each in trials]
        y = [each.gap for each in trials]
        every = Dots(x[1:], y[1:], shade, title(comparison, name), "faint")
        measure = "non-zero weights" if sparse else "‖w‖"
    return measure, [every, Dots(x[:1], y[:1], shade, style="star")]
