"""What the search saw: each arm's trials, and how fast the best one was found."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

from study.records import ArmResult, Comparison, Record, Trial
from study.regularizers import CONTROL
from study.report.blocks import Block, Cell, Fold, Paragraph, TableBlock
from study.report.figures.charts import (
    ALARM,
    GREY,
    HELD_OUT,
    INK,
    TRAINING,
    Chart,
    Dots,
    Line,
    Mark,
    Panel,
    Rule,
    Scale,
    Shaded,
    colour,
)
from study.report.findings.edges import searched, trial
from study.report.sections.cells import arm_cell, axis_scale
from study.report.wording import ABSENT, capital, count, label, number, symbol, title

Measure = Callable[[Trial], float | None]


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    arms = {name: arm for name, arm in main.arms.items() if searched(arm)}
    if not arms:
        return
    yield Paragraph(
        "The search minimizes validation loss, never the gap, since a model that learns nothing "
        "has no gap. Its figures come from the data that chose the winners, so they may flatter "
        "them."
    )
    yield _overview(main, arms)
    if main.featured in arms:
        yield _trials(main, main.featured)
    if others := [name for name in arms if name not in (main.featured, CONTROL)]:
        yield Fold("The trials of the other arms", [_trials(main, name) for name in others])
    yield _progress(main, arms)


def _overview(comparison: Comparison, arms: dict[str, ArmResult]) -> TableBlock:
    weighed = any(arm.importance for arm in arms.values())
    rows: list[list[str | Cell]] = []
    for name, arm in arms.items():
        states = [each.state for each in arm.trials]
        failed = [f"{states.count(s):,} {s}" for s in ("diverged", "pruned") if s in states]
        first, *rest = (
            f"{symbol(key)} from {number(axis.low)} to {number(axis.high)}"
            for key, axis in searched(arm).items()
        )
        shares = sorted(arm.importance.items(), key=lambda item: -item[1])
        most, *less = [f"{symbol(key)} {share:.0%}" for key, share in shares] or [ABSENT]
        rows.append(
            [
                arm_cell(comparison, name),
                Cell(first, ", ".join(rest)),
                Cell(f"{len(states):,}", ", ".join(failed)),
                number(trial(arm, arm.winner).val_loss),
                *[Cell(most, ", ".join(less))] * weighed,
            ]
        )
    head = ["Arm", "Range", "Trials", "Validation loss", *["Importance"] * weighed]
    caption = "Importance is how much each searched value mattered to the validation loss."
    return TableBlock(head, rows, caption if weighed else "", words=2)


def _trials(comparison: Comparison, name: str) -> Chart:
    arm = comparison.arms[name]
    axes = searched(arm)
    strength = comparison.experiment.regularizer(name).strength
    key = strength if strength in axes else next(iter(axes))
    other = "lr" if key != "lr" and "lr" in axes else None
    x, winner = (
        axis_scale(key, axes[key]),
        Rule("x", trial(arm, arm.winner).setting[key], f"winning {symbol(key)}"),
    )
    done = sorted((t for t in arm.trials if t.state == "complete"), key=lambda t: t.setting[key])
    path = arm.path.points if arm.path and len(axes) > 1 and key == strength else []

    def series(measure: Measure, shade: str, text: str = "") -> Mark:
        xs, ys = [each.setting[key] for each in done], list(map(measure, done))
        return Dots(xs, ys, shade, text, "faint") if len(axes) > 1 else Line(xs, ys, shade, text)

    losses = [
        series(attrgetter("train_loss"), TRAINING, "training loss"),
        series(attrgetter("val_loss"), HELD_OUT, "validation loss"),
    ]
    gaps = [series(attrgetter("gap"), INK)]
    caption = capital(f"{label(comparison, name)}: {count(len(arm.trials), 'trial')}.")
    if path:
        xs = [point.strength for point in path]
        losses.append(Line(xs, [point.train_loss for point in path], TRAINING))
        losses.append(Line(xs, [point.val_loss for point in path], HELD_OUT))
        gaps.append(Line(xs, [point.val_loss - point.train_loss for point in path], INK))
        caption += f" Dots are trials; lines vary {symbol(key)} and keep the winner's other values."
    # A training loss that falls to nothing would flatten the dip in the validation loss.
    floor = (trial(arm, arm.winner).val_loss or 0) / 30
    norms = series(attrgetter("weight_norm"), INK)
    panels = [
        Panel("Losses", x, Scale(log=True, floor=floor), [*losses, winner]),
        Panel("Gap", x, Scale(log=True), [*gaps, winner]),
        Panel("Weight norm ‖w‖", x, Scale(log=True), [norms, winner]),
    ]
    if other is None:
        return Chart(f"trials_{name}", caption, panels, columns=3, height=1.7)
    caption += " Colours go by rank, so that the best trials can be told apart."
    return Chart(f"trials_{name}", caption, [_landscape(arm, key, other), *panels])


def _landscape(arm: ArmResult, across: str, up: str) -> Panel:
    def places(trials: Sequence[Trial]) -> tuple[list[float], list[float]]:
        return [each.setting[across] for each in trials], [each.setting[up] for each in trials]

    scored = [
        (t, t.val_loss) for t in arm.trials if t.state == "complete" and t.val_loss is not None
    ]
    marks: list[Mark] = [Shaded(*places([t for t, _ in scored]), [loss for _, loss in scored])]
    if pruned := [each for each in arm.trials if each.state == "pruned"]:
        marks.append(Dots(*places(pruned), GREY, "pruned", "hollow"))
    if diverged := [each for each in arm.trials if each.state == "diverged"]:
        marks.append(Dots(*places(diverged), ALARM, "diverged", "cross"))
    marks.append(Dots(*places([trial(arm, arm.winner)]), HELD_OUT, "winner", "star"))
    x, y = axis_scale(across, arm.space[across]), axis_scale(up, arm.space[up])
    return Panel("Validation loss", x, y, marks)


def _progress(comparison: Comparison, arms: dict[str, ArmResult]) -> Chart:
    lines = []
    for name, arm in arms.items():
        done = [(t.number, t.val_loss) for t in arm.trials if t.state == "complete"]
        numbers = [at + 1 for at, loss in done if loss is not None]
        best = list(accumulate((loss for _, loss in done if loss is not None), min))
        last = len(arm.trials)
        lines.append(
            Line(
                [*numbers, last],
                [*best, best[-1]],
                colour(comparison, name),
                title(comparison, name),
                style="steps",
            )
        )
    panels = [Panel("Best so far", Scale("trials"), Scale("validation loss", log=True), lines)]
    caption = "The search's progress. A line that still falls at its end asks for more trials."
    if CONTROL in arms and comparison.featured != CONTROL:
        panels.append(_control(comparison))
        caption += " The control's learning rate is tuned too, so that the comparison is fair."
    return Chart("search", caption, panels, height=1.7)


def _control(comparison: Comparison) -> Panel:
    arm = comparison.arms[CONTROL]
    done = [each for each in arm.trials if each.state == "complete"]
    rates, losses = [each.setting["lr"] for each in done], [each.val_loss for each in done]
    winner = trial(arm, arm.winner)
    marks: list[Mark] = [Dots(rates, losses, colour(comparison, CONTROL), style="faint")]
    if failed := [each.setting["lr"] for each in arm.trials if each.state == "diverged"]:
        top = max(loss for loss in losses if loss is not None)
        marks.append(Dots(failed, [top] * len(failed), ALARM, "diverged", "cross"))
    marks.append(Dots([winner.setting["lr"]], [winner.val_loss], HELD_OUT, "winner", "star"))
    x = axis_scale("lr", arm.space["lr"])
    return Panel("The control's trials", x, Scale("validation loss", log=True), marks)
