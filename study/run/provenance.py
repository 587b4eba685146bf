"""What a result depends on, besides its settings."""

from __future__ import annotations

import json
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from study.config.experiment import Experiment
from study.digests import digest
from study.records import Provenance

if TYPE_CHECKING:
    from study.data.tables.table import Table
    from study.engine.resources import Resources

PACKAGE = Path(__file__).parents[1]
LIBRARIES = ("torch", "numpy", "scipy", "scikit-learn", "pandas", "optuna", "mlflow", "matplotlib")


@cache
def code_digest() -> str:
    files = sorted(p for p in PACKAGE.rglob("*.py") if PACKAGE / "experiments" not in p.parents)
    return digest(path.read_text("utf-8") for path in files)


def _table_parts(table: Table) -> Iterator[str | np.ndarray]:
    """What was read, not the file: the same table saved another way has the same digest."""
    if isinstance(table.features, np.ndarray):
        yield table.features
    else:
        for name, column in table.features.items():
            yield name
            if column.dtype == "category":
                yield from (repr(list(column.cat.categories)), column.cat.codes.to_numpy(np.int64))
            else:
                yield np.nan_to_num(column.to_numpy(), nan=np.inf)
    yield from (table.target, repr(table.classes), table.part.astype(np.int64))
    yield from (part.astype(np.int64) for part in (table.groups, table.times) if part is not None)


def _git_commit() -> str | None:
    with suppress(OSError, subprocess.CalledProcessError):
        if (PACKAGE.parent / ".git").exists():
            command = ["git", "-C", str(PACKAGE), "rev-parse", "HEAD"]
            return subprocess.run(
                command, capture_output=True, text=True, check=True
            ).stdout.strip()
    with suppress(metadata.PackageNotFoundError):  # pip notes the commit of a git URL
        origin = json.loads(metadata.distribution("regstudy").read_text("direct_url.json") or "{}")
        commit: str | None = origin.get("vcs_info", {}).get("commit_id")
        return commit
    return None


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.processor()


def provenance(experiment: Experiment, resources: Resources) -> Provenance:
    drawn = (experiment.data.model_dump_json(), str(experiment.seed))
    return Provenance(
        versions={"python": platform.python_version()}
        | {n: metadata.version(n) for n in LIBRARIES},
        platform=f"{platform.system()} {platform.machine()}, {_processor()}",
        git_commit=_git_commit(),
        code_digest=code_digest(),
        data_digest=digest(drawn if resources.table is None else _table_parts(resources.table)),
        model_digest=resources.code.digest if resources.code else None,
    )


def differences(stored: Provenance, now: Provenance) -> list[str]:
    """Changes of versions, machine and code. They move results in their last digits, or more."""
    found = [
        f"{name} was {version} and is {now.versions.get(name)}"
        for name, version in stored.versions.items()
        if now.versions.get(name) != version
    ]
    if stored.platform != now.platform:
        found.append(f"the machine was {stored.platform} and is {now.platform}")
    if stored.code_digest != now.code_digest:
        found.append(f"regstudy's code differs (it was at commit {stored.git_commit or 'unknown'})")
    return found
