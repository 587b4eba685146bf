"""The verdict, the figures behind it, and what to be careful of."""

from collections.abc import Iterator

from study.data.schemes import SCHEMES
from study.records import ArmResult, Change, Comparison, Record
from study.records.measure import Measure
from study.regularizers import CONTROL
from study.report.blocks import Block, Cell, Paragraph, TableBlock
from study.report.findings.cautions import cautions
from study.report.findings.edges import searched
from study.report.findings.effects import margin_rule
from study.report.findings.verdict import sentences
from study.report.sections.cells import (
    arm_cell,
    change_cell,
    error_cell,
    estimate_cell,
    verdict_cell,
    winner_cell,
)
from study.report.wording import (
    ABSENT,
    interval,
    label,
    number,
    percent,
    relative,
    signed,
)
from study.tasks.metrics import ACCURACY

QUALITIES = {"rmse": "RMSE", "r2": "R²"}


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    first, *further = sentences(record)
    yield Paragraph("", lead=first, tone="answer")
    yield from (Paragraph(sentence, tone="answer") for sentence in further)
    yield from (Paragraph(each.text, each.lead, each.code, "caution") for each in cautions(record))
    yield _scores(main)
    if changes := {n: c for n, arm in _ranked(main) if (c := arm.against_control)}:
        yield _changes(main, changes)
    yield from _by_accuracy(main)
    if len(main.arms) > 1 and SCHEMES[main.design.scheme].repeats_search:
        yield _overall(main)


def _ranked(comparison: Comparison) -> list[tuple[str, ArmResult]]:
    """The recommended arm comes first."""
    return sorted(
        comparison.arms.items(),
        key=lambda arm: (arm[0] != comparison.recommended, arm[1].rank, arm[1].score.error.mean),
    )


def _scores(comparison: Comparison) -> TableBlock:
    arms = _ranked(comparison)
    ranks = [arm.rank for _, arm in arms]
    measure, qualities = comparison.measure, _qualities(comparison)
    ranked = len(arms) > 2 and comparison.overall.low is not None
    rows: list[list[str | Cell]] = []
    for name, arm in arms:
        score = arm.score
        rank = Cell(str(arm.rank), "tied" if ranks.count(arm.rank) > 1 else "")
        rows.append(
            [
                winner_cell(comparison, name, score.params, arm.winner),
                *[error_cell(measure, score.error)] * bool(measure.metric),
                estimate_cell(score.test_loss),
                *(_quality(key, score.quality.get(key)) for key in qualities),
                *[rank] * ranked,
                *map(estimate_cell, (score.train_loss, score.gap)),
            ]
        )
    # What matters most comes first, where a phone shows it.
    judged = [f"Test {measure.label}"] * bool(measure.metric)
    head = ["Arm", *judged, "Test loss", *qualities.values(), *["Rank"] * ranked]
    caption = (
        f"Each arm's winner. The loss is {comparison.task.loss_name}, without the penalty. The "
        "test data took no part in choosing a setting."
    )
    if comparison.overall.low is not None:
        caption += " Ranges are 95% intervals."
    if SCHEMES[comparison.design.scheme].repeats_search and any(searched(arm) for _, arm in arms):
        caption += " Each outer fold chose its own setting; the one shown was chosen on all rows."
    if ranked:
        caption += " An arm's rank is 1 plus the number of arms that are clearly better."
    return TableBlock([*head, "Training loss", "Gap"], rows, caption)


def _qualities(comparison: Comparison) -> dict[str, str]:
    """The headings of the further scores to show, by their key.

    Accuracy and AUC are left out if the winners were chosen by loss, because a winner by loss may
    be far from its arm's most accurate trial.
    """
    arms, measure = comparison.arms.values(), comparison.measure
    is_fair = len(arms) == 1 or measure.metric
    known = QUALITIES | ({"accuracy": "Accuracy", "auc": "AUC"} if is_fair else {})
    return {
        key: heading
        for key, heading in known.items()
        if key != measure.name and any(key in arm.score.quality for arm in arms)
    }


def _quality(key: str, value: float | None) -> str:
    """Accuracy and AUC get four decimals, because good classifiers differ only in those."""
    return f"{value:.4f}" if key in ("accuracy", "auc") and value is not None else number(value)


def _changes(comparison: Comparison, changes: dict[str, Change]) -> TableBlock:
    measure, control = comparison.measure, comparison.arms[CONTROL].score.error.mean
    # On a single split the replicates share their rows, and a win rate would count only seeds.
    is_split_once = SCHEMES[comparison.design.scheme].shares_rows
    has_wins = not is_split_once and comparison.experiment.confirm.replicates > 1
    has_ratio, sign = measure.has_zero and not measure.is_share, -1 if measure.is_share else 1
    rows: list[list[str | Cell]] = []
    for name, change in changes.items():
        arm = comparison.arms[name]
        size = relative(arm.score.error.mean, control) if has_ratio else ""
        rows.append(
            [
                arm_cell(comparison, name),
                change_cell(measure.shown_change(change.estimate)),
                verdict_cell(comparison, change, size),
                signed(sign * change.median),
                *[percent(change.win_rate or 0)] * has_wins,
                change_cell(arm.gap_change) if arm.gap_change else ABSENT,
            ]
        )
    head = [f"Against {label(comparison, CONTROL)}", f"Change in test {measure.label}", "Verdict"]
    caption = [
        f"Each arm is compared on the same replicates. {'Above' if measure.is_share else 'Below'} "
        f"zero is better{' for the ' + measure.label if measure.metric else ''}.",
        *["The win rate is the share of replicates in which the arm did better."] * has_wins,
        margin_rule(comparison, changes[comparison.featured]),
        *[f"For a verdict, intervals are widened for {len(rows)} comparisons."] * (len(rows) > 1),
    ]
    return TableBlock(
        [*head, "Median change", *["Win rate"] * has_wins, "Change in gap"], rows, " ".join(caption)
    )


def _by_accuracy(comparison: Comparison) -> Iterator[Block]:
    measure, rows = Measure(ACCURACY), []
    for name, arm in _ranked(comparison):
        if own := arm.by_accuracy:
            cells = [Cell(ABSENT), Cell(ABSENT)]
            if change := own.against_control:
                shown = measure.shown_change(change.estimate)
                cells = [verdict_cell(comparison, change), change_cell(shown)]
            rows.append(
                [
                    winner_cell(comparison, name, own.params, own.trial),
                    error_cell(measure, own.error),
                    *cells,
                ]
            )
    if len(rows) > 1:
        yield TableBlock(
            ["Most accurate trial", "Test accuracy", "Verdict", "Change"],
            rows,
            "The trial with the lowest loss may not be the most accurate, so each arm's most "
            "accurate trial in validation was confirmed too. The search itself went by loss. If "
            "accuracy is what you care about, run the study with --metric accuracy.",
        )


def _overall(comparison: Comparison) -> Paragraph:
    measure = comparison.measure
    return Paragraph(
        f"Validation picks {label(comparison, comparison.recommended)}. Choosing the arm is part "
        "of the search, and was repeated inside every outer fold. Folds may pick other arms, so "
        f"the test {measure.label} to expect from the whole procedure is "
        f"{interval(measure.shown_estimate(comparison.overall_error))}.",
        lead="Overall.",
    )
