"""What a study returns."""

import html
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from study.records import ArmResult, Record, Trial
from study.report.findings.cautions import cautions
from study.report.findings.verdict import verdict
from study.report.plain import verdict_lines
from study.report.summary import summary


@dataclass(frozen=True, repr=False)
class Result:
    record: Record  # everything that the report is written from
    folder: Path  # holds the report's files
    model_uri: str  # for mlflow.pyfunc.load_model; empty if the model could not be logged
    classes: tuple[type, ...] = ()  # the user's own, which the logged model holds copies of

    @cached_property
    def module(self) -> Any:
        """The winning `torch.nn.Module`, on the CPU and in evaluation mode."""
        from study.tracking.model_access import load_module

        module = load_module(self.record)
        own = {(kind.__module__, kind.__name__): kind for kind in self.classes}
        for layer in module.modules():
            layer.__class__ = own.get((type(layer).__module__, type(layer).__name__), type(layer))
        return module

    @property
    def run_id(self) -> str:
        return self.record.run_id

    @property
    def arms(self) -> dict[str, ArmResult]:
        return self.record.main.arms

    @property
    def trials(self) -> list[Trial]:
        return [trial for arm in self.arms.values() for trial in arm.trials]

    @property
    def verdict(self) -> str:
        return verdict(self.record)

    @property
    def cautions(self) -> list[str]:
        return [str(caution) for caution in cautions(self.record)]

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        return summary(self.record)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __repr__(self) -> str:
        return "\n".join([*verdict_lines(self.record), "", f"Report: {self.report}"])

    def _repr_html_(self) -> str:
        """The report, in a frame that keeps its styles out of the notebook's."""
        page = html.escape(self.report.read_text("utf-8"))
        return f'<iframe srcdoc="{page}" sandbox style="width:100%;height:720px;border:0"></iframe>'
