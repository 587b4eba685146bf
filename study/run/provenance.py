"""What a result depends on, besides its settings."""

from __future__ import annotations

import json
import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from study.config.experiment import Experiment
from study.digests import NUMERICAL_LIBRARIES, PACKAGE, code_digest, digest
from study.engine.resources import Resources
from study.records import Provenance

# With greenlet, Optuna's GP sampler batches its optimizer, which changes the last digits.
LIBRARIES = (*NUMERICAL_LIBRARIES, "optuna", "greenlet", "mlflow", "matplotlib")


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
    return Provenance(
        versions={"python": platform.python_version()}
        | {n: metadata.version(n) for n in LIBRARIES},
        platform=f"{platform.system()} {platform.machine()}, {_processor()}",
        git_commit=_git_commit(),
        code_digest=code_digest(),
        data_digest=digest(resources.source.contents(experiment)),
        model_digest=resources.code.digest,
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
