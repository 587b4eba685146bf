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
from study.report.findings.edges import trial, winner_norms
from study.report.findings.recovery import recoveries
from study.report.sections.cells import arm_cell, axis_scale, share_cell
from study.report.sections.columns import has_effects, main_coefficients
from study.report.wording import count, number, shortened, title

NAMED_PATHS = 6


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    paths = {name: arm.path for name, arm in main.arms.items() if arm.path and arm.path.points[1:]}
    if paths:
        yield _paths(main, paths, named=record.description is not None)
    yield from _recovery(main)


def _paths(comparison: Comparison, paths: dict[str, WeightPath], named: bool) -> Chart:
    leading = paths.get(comparison.featured) or next(iter(paths.values()))
    largest = [each.feature for each in main_coefficients(comparison)]
    names = [feature for feature in largest if feature in leading.features][:NAMED_PATHS]
    shades = dict(zip(names, PALETTE[1:], strict=False))
    labels, panels = dict(zip(names, shortened(names), strict=True)), []
    for name, path in paths.items():
        arm, key = comparison.arms[name], comparison.experiment.regularizer(name).strength or ""
        strengths = [point.strength for point in path.points]
        marks: list[Mark] = []
        for at, feature in enumerate(path.features):
            values = [point.weights[at] for point in path.points]
            if feature in shades:
                marks.append(Line(strengths, values, shades[feature], labels[feature]))
            elif path.relevant and path.relevant[at]:
                marks.append(Line(strengths, values, HELD_OUT, "truly non-zero"))
            else:
                text = "truly zero" if path.relevant else ""
                shade = PALE if path.relevant or named else colour(comparison, name)
                marks.append(Line(strengths, values, shade, text, style="thin"))
        marks.append(Rule("x", arm.score.params[key], "winner"))
        panels.append(
            Panel(title(comparison, name), axis_scale(key, arm.space[key]), Scale("weight"), marks)
        )
    is_partial = len(leading.features) < comparison.design.weights
    which = "the largest weights" if is_partial else "the weights"
    fit = "fitted on all rows" if has_effects(comparison) else "in one replicate"
    caption = f"How {which} move with the strength, {fit}"
    caption += ", for standardized features." if named else "."
    caption += " The named ones matter most to the recommended model." * bool(names)
    return Chart("paths", caption, panels, columns=2 if len(panels) in (2, 4) else 3)


def _recovery(comparison: Comparison) -> Iterator[Block]:
    rows: list[list[str | Cell]] = [
        [
            arm_cell(comparison, name),
            number(point.nonzeros),
            share_cell(point.recall),
            share_cell(point.precision),
        ]
        for name, point in recoveries(comparison).items()
    ]
    if rows:
        yield TableBlock(
            ["Winner", "Non-zero weights", "True weights found", "Kept weights that are true"],
            rows,
            "How well the truly non-zero weights were found, the best first. These are means over "
            "the search's replicates. An arm that keeps every weight finds them all, trivially.",
        )


def capacity(record: Record) -> Iterator[Block]:
    main, design = record.main, record.main.design
    panels = list(_capacity_panels(main))
    if not panels:
        return
    held_out = f" of the {design.final_rows:,}" * (design.train_rows < design.final_rows)
    yield Paragraph(
        f"The model has {count(design.parameters, 'parameter')}, and each tested fit learns them "
        f"from {count(design.train_rows, 'row')}{held_out}. Regularization leaves the number of "
        "parameters as it is, and limits how many of them the model can use."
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
            number(winner_norms(main, name)[0]),
        ]
        for name, winner in winners.items()
    ]
    head = ["Winner", "Non-zero weights", *["Degrees of freedom"] * bool(freedom), "‖w‖"]
    yield TableBlock(head, rows, "Means over replicates, so a count need not be whole.")
    caption = (
        "The gap against capacity, as the strength varies. Stars are winners. This gap is measured "
        "on the search's validation rows, so it differs from the test gap in the answer."
    )
    if freedom:
        caption += " Degrees of freedom are those of converged ridge at the same λ: Σ d²/(d² + nλ)."
    yield Chart("capacity", caption, panels, columns=3, height=1.7, share_y=True)


def _capacity_panels(comparison: Comparison) -> Iterator[Panel]:
    measures: dict[str, list[Mark]] = {}
    for name in comparison.arms:
        if found := _capacity(comparison, name):
            measures.setdefault(found[0], []).extend(found[1])
    for measure, marks in measures.items():
        yield Panel("", Scale(measure), Scale("validation gap", log=True), marks)


def _capacity(comparison: Comparison, name: str) -> tuple[str, list[Mark]] | None:
    """The measure of capacity that suits the arm best, and the arm's gaps at each capacity."""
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
