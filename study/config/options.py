"""How a study is carried out. Nothing here changes its results."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from study.config.defaults import lookup
from study.config.references import file_keys
from study.errors import BadInput
from study.folders import check_writable

MAX_WORKERS = 256
# The widths of the columns in MLflow's database.
MAX_RUN_NAME, MAX_EXPERIMENT_NAME, MAX_TAG_VALUE = 250, 256, 8000


def input_files(settings: Mapping[str, Any]) -> tuple[Path, ...]:
    """The files that these nested settings tell a study to read."""
    values = (lookup(settings, key) for key in file_keys(settings))
    return tuple(Path(value).expanduser() for value in values if isinstance(value, str | Path))


def _check_text(what: str, text: object, longest: int) -> None:
    if not isinstance(text, str) or re.search(r"[\0\ud800-\udfff]", text):
        raise BadInput(f"{what} is not valid text.")
    if len(text) > longest:
        raise BadInput(f"{what} has {len(text):,} characters, and MLflow stores only {longest:,}.")


@dataclass(frozen=True)
class Options:
    out: Path | None = None
    workers: int | None = None
    scheduler: str | None = None
    experiment_name: str | None = None
    run_name: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    quiet: bool = False
    launcher: str | None = None  # the run that `mlflow run` made for this process
    origin: str = ""  # the name of the experiment that was run, after which the study is named
    inputs: tuple[Path, ...] = ()  # files that the caller named, which a report must not replace

    @classmethod
    def of(
        cls, out: str | Path | None = None, tags: Mapping[str, Any] | None = None, **others: Any
    ) -> Self:
        text = {str(key): str(value) for key, value in (tags or {}).items()}
        return cls(out=Path(out).expanduser() if out else None, tags=text, **others)

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise BadInput(f"--workers must be between 1 and {MAX_WORKERS}.")
        _check_text("--run-name", self.run_name or "", MAX_RUN_NAME)
        _check_text("--experiment-name", self.experiment_name or "", MAX_EXPERIMENT_NAME)
        for key, value in self.tags.items():
            is_plain = re.fullmatch(r"\w[\w.\- :/]{0,249}", key) and posixpath.normpath(key) == key
            if not is_plain or key.startswith("regstudy."):
                raise BadInput(
                    f"The tag {key[:60]!r} cannot be stored. A key has up to 250 letters, digits, "
                    "spaces and any of _.-: with single slashes between them, and does not start "
                    "with 'regstudy.'."
                )
            longest = MAX_RUN_NAME if key == "mlflow.runName" else MAX_TAG_VALUE
            _check_text(f"The tag '{key}'", value, longest)
        if self.out is not None:
            check_writable(self.out, "the report")

    def folder(self, run_id: str) -> Path:
        """Where the report's files go."""
        return (self.out or Path("reports") / run_id).absolute()
