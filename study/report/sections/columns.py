"""The recommended model's main coefficients. Every other ranking of columns uses this order."""

from collections.abc import Iterator

from study.records import INTERCEPT, Coefficient, Comparison, Record
from study.report.blocks import Block, Cell, Paragraph, TableBlock
from study.report.sections.cells import share_cell
from study.report.wording import count, label, number, signed

MOST_SHOWN = 12


def main_coefficients(comparison: Comparison) -> list[Coefficient]:
    """The recommended model's non-zero coefficients, ranked by their effect.

    With several classes, a feature is shown for the class where its effect is largest. Older
    studies did not store the effects, so they use the weight path of one fold instead.
    """
    arm = comparison.arms[comparison.recommended]
    point = arm.path and arm.path.at_winner
    in_fold = dict(zip(arm.path.features, point.weights, strict=True)) if arm.path and point else {}

    def size(each: Coefficient) -> tuple[float, float]:
        return abs(each.standardized or in_fold.get(each.feature, 0)), abs(each.weight)

    largest: dict[str, Coefficient] = {}
    for each in sorted(arm.coefficients, key=size, reverse=True):
        if each.weight and each.feature != INTERCEPT:
            largest.setdefault(each.feature, each)
    return list(largest.values())


def has_effects(comparison: Comparison) -> bool:
    every = comparison.arms[comparison.recommended].coefficients
    return any(each.standardized is not None for each in every)


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    if not (every := main.arms[main.recommended].coefficients):
        return
    ranked = main_coefficients(main)
    features = len({each.feature for each in every} - {INTERCEPT})
    order = " These matter most to it." if ranked[MOST_SHOWN:] else ""
    used = "all" if len(ranked) == features > 1 else f"{len(ranked):,}"
    yield Paragraph(
        f"The recommended model, with {label(main, main.recommended)}, uses {used} of "
        f"its {count(features, 'feature')}.{order}"
    )
    if ranked:
        yield _table(record, ranked[:MOST_SHOWN])
    intercepts = [each.weight for each in every if each.feature == INTERCEPT]
    start = f"Its intercept is {number(intercepts[0])}. " if len(intercepts) == 1 else ""
    yield Paragraph(
        f"{start}The file coefficients.csv has every weight, in the data's own units. Those of the "
        f"recommended model are in the rows of the arm “{main.recommended}”.",
        tone="small",
    )


def _table(record: Record, shown: list[Coefficient]) -> TableBlock:
    main, effects = record.main, has_effects(record.main)
    selecting = {name: arm.selected for name, arm in main.arms.items() if arm.selected}
    largest = abs(shown[0].standardized or 1)
    rows: list[list[str | Cell]] = [
        [
            Cell(each.feature, f"for the class {each.label}" * (each.label is not None)),
            signed(each.weight),
            *[Cell(signed(size := each.standardized or 0), bar=abs(size) / largest)] * effects,
            *(share_cell(shares.get(each.feature, 0)) for shares in selecting.values()),
        ]
        for each in shown
    ]
    head = ["Feature", "Coefficient", *["Effect"] * effects]
    caption = (
        f"A coefficient is the change in {_predicted(record)} when the feature rises by 1 and the "
        "others stay as they are. It shows an association, not a cause."
    )
    if effects:
        caption += (
            " The effect is that change for one standard deviation, so effects can be compared."
        )
    if selecting:
        caption += " “Kept by” is the share of folds in which an arm kept a non-zero weight."
    if selecting.keys() - {main.recommended}:
        caption += " Another arm may drop a feature whose information other features carry too."
    kept = [f"Kept by {label(main, name)}" for name in selecting]
    return TableBlock([*head, *kept], rows, caption)


def _predicted(record: Record) -> str:
    assert record.description is not None
    target, classes = record.description.target, record.description.classes
    if len(classes) == 2:
        return f"the log odds that “{target}” is {classes[1]}"
    return "the score of the class named" if classes else f"the predicted “{target}”"
