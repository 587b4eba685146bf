"""Why a network gained: when it generalized, the parts of its gain, and what decay did."""

from collections.abc import Iterator

import numpy as np

from study.records import Comparison, Record
from study.records.gains import Decay, Layer
from study.regularizers import CONTROL
from study.report.blocks import Block, Cell, Fold, Paragraph, TableBlock
from study.report.figures.charts import (
    HELD_OUT,
    TRAINING,
    Chart,
    Line,
    Mark,
    Panel,
    Rule,
    Scale,
    colour,
)
from study.report.findings import gains, milestones
from study.report.sections.cells import arm_cell
from study.report.wording import count, label, measured, number, percent, signed, title

MOST_PANELS = 9


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    yield from _milestones(main)
    if main.gain:
        yield _parts(main)
    if text := gains.calibration(main):
        yield Paragraph(text, lead="Calibration.")
    if main.decay:
        yield from _memory(main, main.decay)
        yield from _layers(main, main.decay)


def _milestones(comparison: Comparison) -> Iterator[Block]:
    if not (arms := milestones.progress(comparison)):
        return
    unit, panels = milestones.unit(comparison), []
    rows: list[list[str | Cell]] = []
    for name, own in arms.items():
        events = (own.fitted, "fitted", TRAINING), (own.generalized, "generalized", HELD_OUT)
        marks: list[Mark] = [
            Line(own.steps, own.train, TRAINING, "training accuracy"),
            Line(own.steps, own.test, HELD_OUT, "test accuracy"),
            *(Rule("x", step, event, shade) for step, event, shade in events if step),
        ]
        panels.append(Panel(title(comparison, name), Scale(unit, True), Scale("accuracy"), marks))
        steps = (f"{step:,}" if step else "never" for step, _, _ in events)
        rows.append([arm_cell(comparison, name), *steps, f"{own.test[-1]:.4f}"])
    caption = f"Mean accuracies of the confirmation replicates. The {unit}s are on a log scale."
    yield Chart("generalization", caption, panels, share_y=True)
    yield TableBlock(
        ["Arm", f"Fitted at {unit}", f"Generalized at {unit}", "Final test accuracy"],
        rows,
        f"An arm has fitted when its training accuracy first reaches {percent(milestones.FITTED)}, "
        f"and has generalized when its test accuracy first reaches "
        f"{percent(milestones.GENERALIZED)}.",
    )


def _parts(comparison: Comparison) -> TableBlock:
    measure, whole = comparison.measure, gains.total(comparison)
    is_clear = gains.is_clear(comparison)
    rows: list[list[str | Cell]] = []
    everything = gains.Part("The whole gain", f"the test {measure.label}", whole, "")
    for part in (everything, *(part for view in gains.views(comparison) for part in view)):
        share, errors = gains.share(comparison, part), part.errors
        write = (lambda error: measured(measure, error)) if part.is_score else number
        rows.append(
            [
                Cell(part.name, part.note),
                *map(write, (errors.control, errors.arm)),
                signed(errors.gain),
                *[Cell(percent(round(share, 2) + 0), bar=min(1, max(0, share)))] * is_clear,
            ]
        )
    pairs = (view for view in gains.views(comparison) if len(view) == 2)
    caption = [
        f"Before is the control, and after is {label(comparison, comparison.featured)}, unless a "
        "row says otherwise.",
        *(f"{first.name} and {second.name.lower()} add up to the gain." for first, second in pairs),
        "Beyond that the parts overlap. They are estimates without intervals.",
        *["The gain itself is not clear, so no shares are given."] * (not is_clear),
    ]
    head = ["Part of the gain", "Before", "After", "Gain", *["Share"] * is_clear]
    return TableBlock(head, rows, " ".join(caption))


def _memory(comparison: Comparison, decay: Decay) -> Iterator[Block]:
    training, name = comparison.experiment.training, label(comparison, decay.arm)
    if training.loop:
        steps = 1 / (comparison.arms[decay.arm].score.params["lr"] * decay.strength)
        epochs = steps * training.epochs / comparison.design.steps
        yield Paragraph(
            f"If your loop hands λ to AdamW, the decay shrinks each update to 37% of its size in "
            f"{number(steps)} steps. With batches of {count(training.batch_size, 'row')}, that is "
            f"{number(epochs)} epochs. The run has {count(training.epochs, 'epoch')}.",
            lead="The decay's memory.",
        )
    if decay.memory is None:
        return
    rate = "" if training.schedule == "constant" else " at the full learning rate"
    if decay.memory > training.epochs:
        reading = "The memory is longer than the run, so much of the start is still in the weights."
    elif decay.memory < 1:
        reading = "The memory is under an epoch, so the weights mostly reflect the latest batches."
    else:
        reading = "So the weights forget their start, but still reflect every training row."
    yield Paragraph(
        f"With {name}, the decay shrinks each update to 37% of its size in "
        f"{number(decay.memory)} epochs{rate}. The run has {count(training.epochs, 'epoch')}. "
        f"{reading}",
        lead="The decay's memory.",
    )


def _name(layer: Layer) -> str:
    """A layer of an `nn.Sequential` has only a number, so it is called "layer 0" and so on."""
    return f"layer {layer.name}" if layer.name[:1].isdigit() else layer.name


def _layers(comparison: Comparison, decay: Decay) -> Iterator[Block]:
    layers, arms = decay.layers, (CONTROL, decay.arm)
    if not layers:
        return
    has_curves = len(decay.control_epochs) > 1 and len(decay.arm_epochs) > 1
    places = np.linspace(0, len(layers) - 1, min(len(layers), MOST_PANELS)).round().astype(int)
    panels = [
        Panel(
            _name(layer),
            Scale("epoch"),
            Scale("‖w‖", log=True),
            [
                Line(epochs, norms, colour(comparison, arm), title(comparison, arm))
                for arm, epochs, norms in (
                    (CONTROL, decay.control_epochs, layer.control),
                    (decay.arm, decay.arm_epochs, layer.arm),
                )
            ],
        )
        for layer in (layers[at] for at in places)
    ]
    caption = "Each layer's norm, as the mean over the confirmation replicates."
    if len(panels) < len(layers):
        caption += f" These are {len(panels)} of the {len(layers)} layers, evenly spaced."
    caption += " Each arm trains at its own best learning rate."
    if has_curves:
        yield Chart("layer_norms", caption, panels, 2 if len(panels) in (2, 4) else 3, 1.4)
    if len(panels) < len(layers) or not has_curves:
        rows = [[_name(each), number(each.control[-1]), number(each.arm[-1])] for each in layers]
        head = ["Layer", *(title(comparison, arm) for arm in arms)]
        yield Fold("The final norm of every layer", [TableBlock(head, rows)])
