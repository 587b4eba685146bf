"""What to be careful of. The page, the terminal, the summary and the run all show this one list."""

from collections.abc import Iterator
from dataclasses import dataclass

from study.engine.fitters import fitter_for
from study.records import Comparison, Record
from study.regularizers import CONTROL
from study.report.findings.edges import edges
from study.report.wording import capital, count, label, listing, number, swept, symbol


@dataclass(frozen=True)
class Caution:
    lead: str
    text: str
    code: str = ""  # an option for the user to type

    def __str__(self) -> str:
        return " ".join(filter(None, (self.lead, self.text, self.code)))


def cautions(record: Record) -> list[Caution]:
    main, read = record.main, record.description
    unlogged = [Caution("The model could not be logged.", record.model_error)]
    return [
        *(Caution("", text) for text in (read.cautions if read else ())),
        *_contradicted(main),
        *_separable(main),
        *_heavy_tails(main),
        *_edges(record),
        *_diverged(record),
        *_heuristic(main),
        *unlogged * bool(record.model_error),
    ]


def _contradicted(comparison: Comparison) -> Iterator[Caution]:
    """The caution that another arm beat the recommended one on the test rows.

    This can happen because the recommendation depends on the validation rows alone.
    """
    recommended = comparison.arms[comparison.recommended]
    if recommended.rank > 1:
        yield Caution(
            "Confirmation disagrees.",
            f"Validation chose {label(comparison, comparison.recommended)}, but on the test data "
            f"{count(recommended.rank - 1, 'other arm')} did clearly better. A search with more "
            "replicates (search.replicates) chooses more reliably.",
        )


def _separable(comparison: Comparison) -> Iterator[Caution]:
    if comparison.design.separable and CONTROL in comparison.arms:
        stopped = "the solver" if fitter_for(comparison.experiment).converges else "training"
        yield Caution(
            "",
            "The classes are separable, so no unpenalized fit exists, and the loss without "
            f"regularization depends on where {stopped} stopped.",
        )


def _heavy_tails(comparison: Comparison) -> Iterator[Caution]:
    changes = [arm.against_control for arm in comparison.arms.values() if arm.against_control]
    if changes and all(change.is_rounding for change in changes):
        return
    skewed = [
        f"with {label(comparison, name)} the mean test loss is {number(score.test_loss.mean)} "
        f"but the median {number(score.median_test_loss)}"
        for name, arm in comparison.arms.items()
        if not (score := arm.score).diverged
        and score.test_loss.mean > 2 * score.median_test_loss > 0
    ]
    if skewed:
        yield Caution(
            "Heavy tails.",
            f"A few replicates dominate: {listing(skewed)}. The median change says more about a "
            "typical run.",
        )


def _edges(record: Record) -> Iterator[Caution]:
    """One caution for each range with a winner at its edge, even if a sweep has several."""
    vary = record.experiment.vary
    found = [(edge, each) for each in record.comparisons for edge in edges(each)]
    for side, edge in {(e.arm, e.key, e.upper): e for e, _ in found}.items():
        values = [swept(c.value) for e, c in found if (e.arm, e.key, e.upper) == side]
        where = f" where {vary.setting} is {listing(values)}" if vary else ""
        yield Caution(
            "Edge of the range.",
            f"With {label(record.main, edge.arm)}, the best {symbol(edge.key)} is at the "
            f"{'upper' if edge.upper else 'lower'} edge of its range{where}, and a better one may "
            "lie beyond. To look further:",
            f"--set '{edge.wider}'",
        )


def _diverged(record: Record) -> Iterator[Caution]:
    vary = record.experiment.vary
    failed = [
        f"{count(arm.score.diverged, 'replicate')} with {label(each, name)}"
        + (f" at {vary.setting} = {swept(each.value)}" if vary else "")
        for each in record.comparisons
        for name, arm in each.arms.items()
        if arm.score.diverged
    ]
    if failed:
        yield Caution(
            "Diverged in confirmation.",
            capital(
                f"{listing(failed)} diverged. Each is counted with the loss at which it was "
                "declared diverged, so the true means are higher. Go by the median, or lower the "
                "learning rate."
            ),
        )


def _heuristic(comparison: Comparison) -> Iterator[Caution]:
    experiment = comparison.experiment
    forms = [experiment.regularizer(name).exact for name in comparison.arms]
    subsets = fitter_for(experiment).converges and any(form and form.subset for form in forms)
    if subsets and not comparison.design.exact_subset:
        yield Caution(
            "The best subset is approximate.",
            "There are too many subsets to try them all, so a heuristic chose it. A better one may "
            "exist.",
        )
