"""How the figures were obtained, and all that a rerun needs."""

import json
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

from study.config.references import file_keys
from study.data.schemes import SCHEMES
from study.records import Comparison, Record
from study.report.blocks import Block, Code, Fold, Paragraph, TableBlock
from study.report.findings.edges import searched
from study.report.wording import count

_OPENING = ", after first trials from a quasi-random sequence (SciPy's Sobol)"
SAMPLERS = {
    "tpe": f"Optuna's TPE sampler{_OPENING}",
    "gp": f"Optuna's Gaussian-process sampler{_OPENING}",
    "guided": "Optuna's TPE sampler, after first trials at strengths and rates that often work",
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
    given = record.experiment.model_dump(mode="json", exclude={"question"})
    settings = _flat(given, file_keys(given))
    yield Fold("Settings", [TableBlock(["Setting", "Value"], list(settings), words=2)])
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
        yield Paragraph(
            f"Each arm has its own search, by {SAMPLERS[search.sampler]}. Every trial "
            f"trains on {count(design.search_rows, 'row')} in the same "
            f"{count(search.replicates, 'replicate')}, so comparisons are paired. The winner "
            f"has the best validation {comparison.measure.label}, or nearly so and is further "
            f"from instability.{own}",
            lead="Search.",
        )
    yield Paragraph(_confirmation(comparison) + FOLDS[design.folds], lead="Confirmation.")
    training = comparison.experiment.training
    decoupled = " AdamW applies L2 as a separate decay instead." * training.algorithm.decoupled
    yield Paragraph(
        "A penalized arm minimizes the mean loss plus λ·Ω(w), where Ω is ½‖w‖² for L2, ‖w‖₁ for "
        f"L1, and their mix by the L1 ratio for the elastic net.{decoupled} Biases are "
        f"{'' if training.decay_bias else 'not '}penalized. The logged "
        f"model is fitted on {count(design.final_rows, 'row')}.",
        lead="Convention.",
    )


def _confirmation(comparison: Comparison) -> str:
    design, scheme = comparison.design, SCHEMES[comparison.design.scheme]
    return scheme.method.format(
        replicates=count(comparison.experiment.confirm.replicates, scheme.replicate),
        train=count(design.train_rows, "training row"),
        test=count(design.test_rows, "test row"),
        origin="that you supplied" if design.own_test else "that were set aside before the search",
    )


def _flat(settings: Mapping[str, Any], paths: list[str], prefix: str = "") -> Iterator[list[str]]:
    for name, value in settings.items():
        key = prefix + name
        if isinstance(value, dict):
            yield from _flat(value, paths, f"{key}.")
        elif isinstance(value, str):
            # A report gets passed on, and the sender's folders are no part of it.
            # The Windows flavour splits at both kinds of slash.
            yield [key, PureWindowsPath(value).name if key in paths else value]
        elif value not in (None, []):
            yield [key, json.dumps(value, ensure_ascii=False)]
