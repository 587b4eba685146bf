"""How a study is carried out. Nothing here changes its results."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from study.errors import BadInput

MAX_WORKERS = 256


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

    @classmethod
    def of(
        cls, out: str | Path | None = None, tags: Mapping[str, Any] | None = None, **others: Any
    ) -> Self:
        text = {str(key): str(value) for key, value in (tags or {}).items()}
        return cls(out=Path(out).expanduser() if out else None, tags=text, **others)

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise BadInput(f"--workers must be between 1 and {MAX_WORKERS}.")
        for key, value in self.tags.items():
            if not re.fullmatch(r"\w[\w.\- :/]{0,249}", key) or key.startswith("regstudy."):
                raise BadInput(
                    f"The tag '{key}' cannot be stored. A key has up to 250 letters, digits, "
                    "spaces and any of _.-:/ and does not start with 'regstudy.'."
                )
            if len(value) > 8000:
                raise BadInput(f"The tag '{key}' is longer than MLflow's 8,000 characters.")
        if self.out is not None:
            nearest = next(
                path for path in (self.out, *self.out.absolute().parents) if path.exists()
            )
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise BadInput(f"--out {self.out}: {nearest} is not a folder that can be written.")

    def folder(self, run_id: str) -> Path:
        """Where the report's files go."""
        return (self.out or Path("reports") / run_id).absolute()
