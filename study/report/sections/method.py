"""How the figures were obtained, and all that a rerun needs."""

from collections.abc import Iterator

from study.data.schemes import SCHEMES
from study.records import Comparison, Record
from study.report.blocks import Block, Code, Fold, Paragraph, TableBlock
from study.report.findings.edges import searched
from study.report.sections import settings
from study.report.wording import count, listing

_OPENING = ", after first trials from a quasi-random sequence (SciPy's Sobol)"
SAMPLERS = {
    "tpe": f"Optuna's TPE sampler{_OPENING}",
    "gp": f"Optuna's Gaussian-process sampler{_OPENING}",
    "guided": "first trials at strengths and rates that often work, then steps from the best "
    "trial, and then Optuna's TPE sampler",
    "qmc": "a quasi-random sequence (SciPy's Sobol)",
    "grid": "a full grid",
}
FOLDS = {
    None: "",
    "random": " Rows are split at random.",
    "stratified": " Splits keep the classes in proportion.",
    "grouped": " Splits keep each group's rows together.",
    "forward": " Splits run forward in time, so that no model sees the future.",
}


def blocks(record: Record) -> Iterator[Block]:
    yield Fold("Method", list(_method(record.main)))
    yield Fold("Settings", [TableBlock(["Setting", "Value"], list(settings.rows(record)), words=2)])
    provenance = record.provenance.model_dump(exclude={"versions"})
    facts = [
        ["run", record.run_id],
        *([key.replace("_", " "), value] for key, value in provenance.items() if value),
        *map(list, record.provenance.versions.items()),
    ]
    check = Code(f"study reproduce {record.run_id}", "sh")
    yield Fold("Provenance", [TableBlock(["Item", "Value"], facts, words=2), check])


def _method(comparison: Comparison) -> Iterator[Block]:
    search, design = comparison.experiment.search, comparison.design
    if any(map(searched, comparison.arms.values())):
        own = " The validation rows are your own." if design.own_validation else ""
        safer = ", or nearly so and is further from diverging" * bool(design.steps)
        yield Paragraph(
            f"Each arm has its own search, by {SAMPLERS[search.sampler]}. Every trial "
            f"trains on {count(design.search_rows, 'row')} in the same "
            f"{count(search.replicates, 'replicate')}, so comparisons are paired. The winner "
            f"has the best validation {comparison.measure.label}{safer}.{own}",
            lead="Search.",
        )
    yield Paragraph(_confirmation(comparison) + FOLDS[design.folds], lead="Confirmation.")
    if convention := _convention(comparison):
        yield Paragraph(convention, lead="Convention.")
    every = ", with none held out" * (design.final_rows > design.train_rows)
    yield Paragraph(
        f"It is fitted on {count(design.final_rows, 'row')}{every}.", "The logged model."
    )


def _convention(comparison: Comparison) -> str:
    """What λ means, for the penalties that the study has."""
    experiment, training = comparison.experiment, comparison.experiment.training
    arms = [experiment.regularizer(name) for name in comparison.arms]
    forms = {
        "½‖w‖² for L2": any(arm.decay for arm in arms),
        "‖w‖₁ for L1": any(arm.threshold for arm in arms),
        "their mix by the L1 ratio for the elastic net": any("l1_ratio" in a.neutral for a in arms),
    }
    if training.loop or not any(forms.values()):
        return ""
    decoupled = " AdamW applies L2 as a separate decay instead." * training.algorithm.decoupled
    return (
        "A penalized arm minimizes the mean loss plus λ·Ω(w), where Ω is "
        f"{listing(form for form, is_used in forms.items() if is_used)}.{decoupled} Biases are "
        f"{'' if training.decay_bias else 'not '}penalized."
    )


def _confirmation(comparison: Comparison) -> str:
    design, scheme = comparison.design, SCHEMES[comparison.design.scheme]
    return scheme.method.format(
        replicates=count(comparison.experiment.confirm.replicates, scheme.replicate),
        train=count(design.train_rows, "training row"),
        test=count(design.test_rows, "test row"),
        origin="that you supplied" if design.own_test else "that were set aside before the search",
    )
