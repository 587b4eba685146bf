"""The verdict, the figures behind it, and what to be careful of."""

from collections.abc import Iterator

from study.data.schemes import SCHEMES
from study.engine.fitters import fitter_for
from study.records import ArmResult, Comparison, Record
from study.regularizers import CONTROL
from study.report.blocks import Block, Cell, Paragraph, TableBlock
from study.report.findings.edges import edges, searched
from study.report.findings.verdict import sentences
from study.report.sections.cells import arm_cell, change_cell, estimate_cell, verdict_cell
from study.report.wording import (
    ABSENT,
    capital,
    count,
    interval,
    label,
    listing,
    number,
    percent,
    relative,
    signed,
    swept,
    symbol,
)

QUALITIES = {"rmse": "RMSE", "r2": "R²", "accuracy": "Accuracy", "auc": "AUC"}


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    first, *further = sentences(record)
    lead, colon, rest = first.rpartition(": ")
    yield Paragraph(rest, lead=f"{lead}{colon}".strip(), tone="answer")
    yield from (Paragraph(sentence, tone="answer") for sentence in further)
    for caution in record.description.cautions if record.description else ():
        yield Paragraph(caution, tone="caution")
    yield _scores(main)
    if any(arm.against_control for arm in main.arms.values()):
        yield _changes(main)
    if len(main.arms) > 2 or (len(main.arms) > 1 and SCHEMES[main.design.scheme].repeats_search):
        yield _overall(main)
    yield from _heavy_tails(main)
    yield from _edges(record)
    yield from _diverged(record)
    forms = [main.experiment.regularizer(name).exact for name in main.arms]
    subsets = fitter_for(main.experiment).converges and any(f and f.subset for f in forms)
    if subsets and not main.design.exact_subset:
        yield Paragraph(
            "There are too many subsets to try them all, so a better one may exist.",
            lead="The best subset is a heuristic's.",
            tone="caution",
        )


def _ranked(comparison: Comparison) -> list[tuple[str, ArmResult]]:
    arms = list(comparison.arms.items())
    return sorted(arms, key=lambda a: (a[1].rank, a[1].score.test_loss.mean)) if arms[2:] else arms


def _scores(comparison: Comparison) -> TableBlock:
    arms = _ranked(comparison)
    ranks = [arm.rank for _, arm in arms]
    qualities = [key for key in QUALITIES if any(key in arm.score.quality for _, arm in arms)]
    ranked = len(arms) > 2 and comparison.overall.low is not None
    rows: list[list[str | Cell]] = []
    for name, arm in arms:
        score = arm.score
        rank = Cell(str(arm.rank), "tied" if ranks.count(arm.rank) > 1 else "")
        rows.append(
            [
                *[rank] * ranked,
                arm_cell(comparison, name, score.params),
                *map(estimate_cell, (score.train_loss, score.test_loss, score.gap)),
                *(_quality(key, score.quality.get(key)) for key in qualities),
            ]
        )
    head = [*["Rank"] * ranked, "Arm", "Training loss", "Test loss", "Gap"]
    caption = (
        f"The loss is {comparison.task.loss_name}, without the penalty, and the gap is test loss "
        "minus training loss. The test data took no part in choosing a setting."
    )
    if comparison.overall.low is not None:
        caption += " Ranges are 95% intervals."
    if SCHEMES[comparison.design.scheme].repeats_search and any(searched(arm) for _, arm in arms):
        caption += " Each outer fold chose its own setting; the one shown was chosen on all rows."
    if ranked:
        caption += " An arm's rank is 1 plus the number of arms that are clearly better."
    return TableBlock(
        [*head, *map(QUALITIES.__getitem__, qualities)], rows, caption, words=1 + ranked
    )


def _quality(key: str, value: float | None) -> str:
    """Good classifiers differ only in the later digits."""
    return f"{value:.4f}" if key in ("accuracy", "auc") and value is not None else number(value)


def _changes(comparison: Comparison) -> TableBlock:
    control = comparison.arms[CONTROL].score.test_loss.mean
    rows: list[list[str | Cell]] = [
        [
            arm_cell(comparison, name),
            change_cell(change.estimate),
            signed(change.median),
            percent(change.win_rate),
            change_cell(arm.gap_change) if arm.gap_change else ABSENT,
            verdict_cell(change, relative(arm.score.test_loss.mean, control)),
        ]
        for name, arm in _ranked(comparison)
        if (change := arm.against_control)
    ]
    widened = f", widened for {len(rows)} comparisons," if len(rows) > 1 else ""
    return TableBlock(
        [
            f"Against {label(comparison, CONTROL)}",
            "Test loss",
            "Median",
            "Win rate",
            "Gap",
            "Verdict",
        ],
        rows,
        "Changes, paired on the same replicates: below zero is better. The win rate is the share "
        f"of replicates with the lower test loss. An arm helps if the interval of its change in "
        f"test loss{widened} lies below zero.",
    )


def _overall(comparison: Comparison) -> Paragraph:
    nested = SCHEMES[comparison.design.scheme].repeats_search
    return Paragraph(
        f"Validation picks {label(comparison, comparison.best)}. "
        "Choosing the arm is part of the search"
        f"{', and was repeated inside every outer fold' if nested else ''}, so the test loss to "
        f"expect from the whole procedure is {interval(comparison.overall)}.",
        lead="Overall.",
    )


def _heavy_tails(comparison: Comparison) -> Iterator[Paragraph]:
    skewed = [
        f"with {label(comparison, name)} the mean test loss is {number(score.test_loss.mean)} "
        f"but the median {number(score.median_test_loss)}"
        for name, arm in comparison.arms.items()
        if not (score := arm.score).diverged
        and score.test_loss.mean > 2 * score.median_test_loss > 0
    ]
    if skewed:
        yield Paragraph(
            f"A few replicates dominate: {listing(skewed)}. The median change and the win rate "
            "say more about a typical run.",
            lead="Heavy tails.",
            tone="caution",
        )


def _edges(record: Record) -> Iterator[Paragraph]:
    """One caution for each range, however many values of a sweep press against it."""
    vary = record.experiment.vary
    found = [(edge, each) for each in record.comparisons for edge in edges(each)]
    for side, edge in {(e.arm, e.key, e.upper): e for e, _ in found}.items():
        values = [swept(c.value) for e, c in found if (e.arm, e.key, e.upper) == side]
        where = f" where {vary.setting} is {listing(values)}" if vary else ""
        yield Paragraph(
            f"With {label(record.main, edge.arm)}, the best {symbol(edge.key)} is at the "
            f"{'upper' if edge.upper else 'lower'} edge of its range{where}, and a better one may "
            "lie beyond. To look further:",
            lead="Edge of the range.",
            code=f"--set '{edge.wider}'",
            tone="caution",
        )


def _diverged(record: Record) -> Iterator[Paragraph]:
    vary = record.experiment.vary
    failed = [
        f"{count(arm.score.diverged, 'replicate')} with {label(each, name)}"
        + (f" at {vary.setting} = {swept(each.value)}" if vary else "")
        for each in record.comparisons
        for name, arm in each.arms.items()
        if arm.score.diverged
    ]
    if failed:
        yield Paragraph(
            capital(
                f"{listing(failed)} blew up. None was dropped: each counts at the loss that marks "
                "divergence, so the true means are higher. Go by the median and the win rate, or "
                "lower the learning rate."
            ),
            lead="Diverged in confirmation.",
            tone="caution",
        )
