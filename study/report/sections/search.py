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
from study.report.wording import (
    ABSENT,
    capital,
    count,
    label,
    measured,
    number,
    span,
    symbol,
    title,
)

Measure = Callable[[Trial], float | None]


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    arms = {name: arm for name, arm in main.arms.items() if searched(arm)}
    if not arms:
        return
    yield Paragraph(
        f"The search goes by the validation {main.measure.label}, never by the gap, since a model "
        "that learns nothing has no gap. Its figures come from the data that chose the winners, "
        "so they may flatter them."
    )
    yield _overview(main, arms)
    if budgets := " ".join(_budgets(main, arms)):
        yield Paragraph(budgets)
    if main.featured in arms:
        yield _trials(main, main.featured)
    if others := [name for name in arms if name not in (main.featured, CONTROL)]:
        yield Fold("The trials of the other arms", [_trials(main, name) for name in others])
    yield from _at_one_rate(main)
    yield _progress(main, arms)


def _overview(comparison: Comparison, arms: dict[str, ArmResult]) -> TableBlock:
    weighed = any(arm.importance for arm in arms.values())
    rows: list[list[str | Cell]] = []
    for name, arm in arms.items():
        states = [each.state for each in arm.trials]
        failed = [f"{states.count(s):,} {s}" for s in ("diverged", "pruned") if s in states]
        first, *rest = (
            f"{symbol(key)} from {span(axis.low, axis.high)}"
            + " (extended)" * (key in arm.extended)
            for key, axis in searched(arm).items()
        )
        shares = sorted(arm.importance.items(), key=lambda item: -item[1])
        most, *less = [f"{symbol(key)} {share:.0%}" for key, share in shares] or [ABSENT]
        rows.append(
            [
                arm_cell(comparison, name),
                Cell(first, ", ".join(rest)),
                Cell(f"{len(states):,}", ", ".join(failed)),
                Cell(
                    measured(comparison.measure, trial(arm, arm.winner).error),
                    f"trial #{arm.winner}",
                ),
                *[Cell(most, ", ".join(less))] * weighed,
            ]
        )
    judged = _validation(comparison).label
    head = ["Arm", "Range", "Trials", f"Winner's {judged}", *["Importance"] * weighed]
    caption = [f"Importance is how much each searched value mattered to the {judged}."] * weighed
    if any(arm.extended for arm in arms.values()):
        caption.append("A default range is extended while the winner lies at its edge.")
    return TableBlock(head, rows, " ".join(caption), words=2)


def _budgets(comparison: Comparison, arms: dict[str, ArmResult]) -> Iterator[str]:
    """Why the arms need different numbers of trials or trainings."""
    others = [len(arm.trials) for name, arm in arms.items() if name != CONTROL]
    if CONTROL in arms and others and len(arms[CONTROL].trials) < min(others):
        yield (
            "The control has fewer trials than the other arms, and that is still fair. It has only "
            "the learning rate to tune, so its trials lie closer together than theirs, which also "
            "vary a strength."
        )
    if comparison.experiment.search.sampler != "guided":
        return
    for name, arm in arms.items():
        rates = len({each.setting.get("lr") for each in arm.trials})
        if comparison.experiment.regularizer(name).leaves_steps_alone and rates < len(arm.trials):
            yield (
                f"The trials of {label(comparison, name)} have only {count(rates, 'learning rate')}"
                ", because one training can be scored at several of its strengths."
            )


def _validation(comparison: Comparison) -> Scale:
    return Scale(f"validation {comparison.measure.label}", log=not comparison.measure.is_share)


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
    best = trial(arm, arm.winner)
    floor = min((best.val_loss or 0) / 30, max(best.train_loss or 0, (best.val_loss or 0) / 1e4))
    norms = series(attrgetter("weight_norm"), INK)
    panels = [
        Panel("Losses", x, Scale(log=True, floor=floor), [*losses, winner]),
        Panel("Validation gap", x, Scale(log=True), [*gaps, winner]),
        Panel("Weight norm ‖w‖", x, Scale(log=True), [norms, winner]),
    ]
    if other is None:
        if (measure := comparison.measure).metric:
            errors, y = series(lambda t: measure.shown(t.error), HELD_OUT), _validation(comparison)
            panels.insert(0, Panel(capital(y.label), x, Scale(log=y.log), [errors, winner]))
        return Chart(f"trials_{name}", caption, panels, 2 if measure.metric else 3, height=1.7)
    caption += " Colours go by rank, so that the best trials can be told apart."
    return Chart(f"trials_{name}", caption, [_landscape(comparison, arm, key, other), *panels])


def _landscape(comparison: Comparison, arm: ArmResult, across: str, up: str) -> Panel:
    def places(trials: Sequence[Trial]) -> tuple[list[float], list[float]]:
        return [each.setting[across] for each in trials], [each.setting[up] for each in trials]

    done = [each for each in arm.trials if each.state == "complete"]
    marks: list[Mark] = [Shaded(*places(done), [comparison.measure.shown(t.error) for t in done])]
    if pruned := [each for each in arm.trials if each.state == "pruned"]:
        marks.append(Dots(*places(pruned), GREY, "pruned", "hollow"))
    if diverged := [each for each in arm.trials if each.state == "diverged"]:
        marks.append(Dots(*places(diverged), ALARM, "diverged", "cross"))
    marks.append(Dots(*places([trial(arm, arm.winner)]), HELD_OUT, "winner", "star"))
    x, y = axis_scale(across, arm.space[across]), axis_scale(up, arm.space[up])
    return Panel(capital(_validation(comparison).label), x, y, marks)


def _at_one_rate(comparison: Comparison) -> Iterator[Chart]:
    """The effect of the strength at one learning rate.

    The trials also differ in their learning rates, so they cannot show what the strength alone
    does.
    """
    shown, control, panels = comparison.measure.shown, comparison.arms.get(CONTROL), []
    for name, arm in comparison.arms.items():
        key = comparison.experiment.regularizer(name).strength
        if key is None or arm.profile is None or len(arm.profile.strengths) < 2:
            continue
        errors, params = list(map(shown, arm.profile.errors)), arm.score.params
        marks: list[Mark] = [
            Line(arm.profile.strengths, errors, colour(comparison, name), style="dotted"),
            Rule("x", params[key], "winner"),
        ]
        if control:
            error = shown(trial(control, control.winner).error)
            marks.append(Rule("y", error, f"{label(comparison, CONTROL)}, at its best rate", INK))
        heading = f"{title(comparison, name)}, lr = {number(params['lr'])}"
        panels.append(
            Panel(heading, axis_scale(key, arm.space[key]), _validation(comparison), marks)
        )
    if panels:
        caption = "The effect of the strength alone: each arm at its winner's learning rate."
        yield Chart("strength", caption, panels, height=1.5, share_y=True)


def _progress(comparison: Comparison, arms: dict[str, ArmResult]) -> Chart:
    lines = []
    for name, arm in arms.items():
        done = [each for each in arm.trials if each.state == "complete"]
        numbers = [each.number + 1 for each in done]
        best = list(map(comparison.measure.shown, accumulate((each.error for each in done), min)))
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
    panels = [Panel("Best so far", Scale("trials"), _validation(comparison), lines)]
    caption = "The search's progress. A line that still improves at its end asks for more trials."
    if CONTROL in arms and comparison.featured != CONTROL:
        panels.append(_control(comparison))
        caption += " The control's learning rate is tuned too, so that the comparison is fair."
    return Chart("search", caption, panels, height=1.7)


def _control(comparison: Comparison) -> Panel:
    arm = comparison.arms[CONTROL]
    done = [each for each in arm.trials if each.state == "complete"]
    shown = comparison.measure.shown
    rates, errors = [each.setting["lr"] for each in done], [shown(each.error) for each in done]
    winner = trial(arm, arm.winner)
    marks: list[Mark] = [Dots(rates, errors, colour(comparison, CONTROL), style="faint")]
    if failed := [each.setting["lr"] for each in arm.trials if each.state == "diverged"]:
        worst = shown(max(each.error for each in done))
        marks.append(Dots(failed, [worst] * len(failed), ALARM, "diverged", "cross"))
    marks.append(Dots([winner.setting["lr"]], [shown(winner.error)], HELD_OUT, "winner", "star"))
    x = axis_scale("lr", arm.space["lr"])
    return Panel("The control's trials", x, _validation(comparison), marks)
