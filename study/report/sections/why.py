"""The arms beside simple references, and where the risk comes from."""

from collections.abc import Iterator

from study.engine.fitters import fitter_for
from study.records import Comparison, Estimate, Record, Risk, Score
from study.regularizers import CONTROL
from study.report.blocks import Block, Cell, Fold, Paragraph, TableBlock
from study.report.figures.charts import GREY, Chart, Dots, Mark, Panel, Rule, Scale, colour
from study.report.findings import causes
from study.report.findings.effects import contrast
from study.report.findings.verdict import sentences
from study.report.sections.cells import error_cell, estimate_cell
from study.report.wording import (
    baseline,
    capital,
    label,
    measured,
    number,
    percent,
    setting,
    title,
)
from study.training.models import model_for

# A reference with more than this many times the typical loss is drawn off the scale, because it
# would squeeze the other rows together.
FAR = 20
DIGIT_SPACE = "\u2007"
PARTS = {
    "leftover_start": Cell("Leftover start", "starting weights that no training row touches"),
    "unseen_signal": Cell("Unseen signal", "in the directions that no training row shows"),
    "span_error": Cell("Error within the span", "in the directions that the training rows show"),
    "intercept": Cell("Intercept"),
    "noise": Cell("Noise", "which no model can predict"),
    "cross_term": Cell("Cross term", "between the parts above"),
}


def reference_name(comparison: Comparison, key: str) -> str:
    fit = "unpenalized logistic fit" if comparison.design.classes else "converged least squares"
    subset = "best subset" if comparison.design.exact_subset else "best subset (heuristic)"
    names = {
        "mean_predictor": baseline(comparison),
        "zero_init": "zero start, no regularization",
        "zero_init_regularized": f"zero start, {label(comparison, comparison.featured)}",
        "least_squares": fit,
        "exact_ridge": "exact ridge (L2)",
        "exact_lasso": "exact lasso (L1)",
        "best_subset": subset,
    }
    return names.get(key, key.replace("_", " "))


def _distinct(comparison: Comparison) -> dict[str, Score]:
    """The references, without those that are an arm under another name."""
    is_exact = fitter_for(comparison.experiment).converges
    of_arms = [arm.score.error for arm in comparison.arms.values()] * is_exact
    return {
        key: score
        for key, score in comparison.references.items()
        if key == "mean_predictor" or score.error not in of_arms
    }


def in_context(record: Record) -> Iterator[Block]:
    main = record.main
    if not main.references:
        return
    if text := " ".join(filter(None, (causes.stops_early(main), *_against_exact(main)))):
        yield Paragraph(text)
    yield _chart(main)
    listed = _distinct(main)
    judged = [f"Test {main.measure.label}"] * bool(main.measure.metric)
    rows: list[list[str | Cell]] = [
        [
            Cell(capital(reference_name(main, key)), setting(score.params)),
            *[error_cell(main.measure, score.error)] * len(judged),
            estimate_cell(score.test_loss),
            number(score.median_test_loss),
            *map(estimate_cell, (score.train_loss, score.gap)),
        ]
        for key, score in listed.items()
    ]
    head = ["Reference", *judged, "Test loss", "Median", "Training loss", "Gap"]
    caption = "The references are scored on the same test data as the arms."
    design = main.design
    if "least_squares" in listed and not design.classes and design.parameters > design.train_rows:
        caption += " With more parameters than rows, least squares takes the smallest ‖w‖."
    if "best_subset" in listed and not design.exact_subset:
        caption += " A heuristic chose the best subset, as there are too many to try them all."
    yield Fold("The references in numbers", [TableBlock(head, rows, caption)])


def _against_exact(comparison: Comparison) -> Iterator[str]:
    if fitter_for(comparison.experiment).converges:
        return
    pairs = []
    for name, arm in comparison.arms.items():
        form = comparison.experiment.regularizer(name).exact
        if name != CONTROL and form and (exact := comparison.references.get(form.reference)):
            other = f"for {reference_name(comparison, form.reference)}"
            errors = contrast(comparison.measure, arm.score.error.mean, exact.error.mean, other)
            judged = f"the test {comparison.measure.label}"
            pairs.append(f"With {label(comparison, name)}, {judged} is {errors}.")
    yield from pairs
    if pairs and not model_for(comparison.experiment).has_coefficients:
        yield "The exact references are linear models of the same features."


def _chart(comparison: Comparison) -> Chart:
    measure, shown = comparison.measure, comparison.measure.shown
    losses = [arm.score.error for arm in comparison.arms.values()]
    rows: list[tuple[str, str, Estimate]] = [
        *(
            (title(comparison, name), colour(comparison, name), a.score.error)
            for name, a in comparison.arms.items()
        ),
        *(
            (capital(reference_name(comparison, key)), "", score.error)
            for key, score in _distinct(comparison).items()
        ),
    ]
    rows.sort(key=lambda row: row[2].mean)
    middle = rows[(len(rows) - 1) // 2][2].mean
    farthest = max(FAR * middle, *(loss.mean for loss in losses))  # every arm is on the scale
    near = [e for _, _, e in rows if middle <= 0 or measure.is_share or e.mean <= farthest]
    end = max(loss.high or loss.mean for loss in near)
    end += 0.1 * (end - near[0].mean)
    marks: list[Mark] = [
        Dots(
            [shown(e.mean)],
            [at],
            own or GREY,
            style="dot" if own else "hollow",
            spread=([shown(e.low)], [shown(e.high)]),
        )
        if at < len(near)
        else Dots([shown(end)], [at], own or GREY, style="arrow")
        for at, (_, own, e) in enumerate(rows)
    ]
    intervals = "" if comparison.overall.low is None else " and its 95% interval"
    caption = f"Test {measure.label}{intervals}, best first. References are grey and hollow."
    if len(near) < len(rows):
        caption += " An arrow marks a reference off the scale."
    if (naive := comparison.references.get("mean_predictor")) and naive.error in near:
        marks.append(Rule("x", shown(naive.error.mean)))
        caption += f" The dotted line marks {baseline(comparison)}."
    width = max(len(measured(measure, loss.mean)) for _, _, loss in rows) + 1
    names = [
        f"{name} {measured(measure, loss.mean):{DIGIT_SPACE}>{width}}" for name, _, loss in rows
    ]
    panel = Panel(
        "", Scale(f"test {measure.label}", log=not measure.is_share), Scale(names=names), marks
    )
    return Chart("comparison", caption, [panel], height=0.23 * len(rows) + 0.1)


def risk(record: Record) -> Iterator[Block]:
    main = record.main
    risks = {name: arm.score.risk for name, arm in main.arms.items() if arm.score.risk}
    if explanation := list(_explanation(main)):
        unsaid = [sentence for sentence in explanation if sentence not in sentences(record)]
        yield Paragraph(" ".join(unsaid or explanation))
    shown = {name: parts for name, parts in risks.items() if name in (CONTROL, main.featured)}
    if shown:
        yield _split(main, shown)
    if any(main.arms[name].score.diverged for name in risks):
        yield Paragraph("The split leaves out the replicates that diverged.", tone="small")
    if len(risks) > len(shown):
        rows = [
            [title(main, name), *(_part(parts, key) for key in PARTS), number(parts.total)]
            for name, parts in risks.items()
        ]
        head = ["Arm", *(cell.text for cell in PARTS.values()), "Risk"]
        yield Fold("The split for every arm", [TableBlock(head, rows)])


def _explanation(comparison: Comparison) -> Iterator[str]:
    control = comparison.arms.get(CONTROL)
    parts = control.score.risk if control else None
    if parts and parts.leftover_start > parts.total / 2:
        rows, weights = comparison.design.train_rows, comparison.design.weights
        yield (
            f"With {rows:,} training rows for {weights:,} weights, there are directions that no "
            "gradient ever touches. Without regularization the random starting weights survive "
            f"there, and make up {percent(min(1, parts.leftover_start / parts.total))} of the risk."
        )
    yield from filter(None, (causes.main_cause(comparison), causes.zero_start(comparison)))


def _split(comparison: Comparison, risks: dict[str, Risk]) -> TableBlock:
    def share(parts: Risk, key: str) -> Cell:
        fraction = getattr(parts, key) / parts.total if parts.total > 0 else 0
        return Cell(_part(parts, key), bar=min(1, max(0, fraction)))

    rows: list[list[str | Cell]] = [
        [cell, *(share(parts, key) for parts in risks.values())]
        for key, cell in PARTS.items()
        if any(_part(parts, key) != "0" for parts in risks.values())
    ]
    rows.append(["Sum: the risk", *(Cell(number(parts.total), bar=1) for parts in risks.values())])
    return TableBlock(
        ["Part of the risk", *(title(comparison, name) for name in risks)],
        rows,
        "The risk is the test loss that endless test rows would give. The true weights are known "
        "here, so it splits exactly. It differs a little from the test loss measured above. "
        "Bars show each part's share of its column.",
    )


def _part(parts: Risk, key: str) -> str:
    """One part of the risk, as text. A part that is only rounding error is shown as zero."""
    value = getattr(parts, key)
    return number(value) if abs(value) > 1e-7 * abs(parts.total) else "0"
