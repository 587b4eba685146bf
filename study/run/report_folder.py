"""The folder that gets a study's report. No file of the user's in it is replaced or removed.

A hidden file lists the checksums of what regstudy wrote. Only a file that still has its listed
checksum is regstudy's. A symbolic link and a file that the study reads are always the user's.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from study.config.experiment import Experiment
from study.config.options import Options, input_files
from study.errors import BadInput
from study.folders import check_writable
from study.report.files import FILE_NAMES
from study.tracking.parent import StudyRun
from study.tracking.store import Store, machine_lock

CHECKSUMS = ".regstudy.sha256"  # in the format of sha256sum
_PARTIAL = ".regstudy.partial"

Checksums = set[tuple[str, str]]  # (SHA-256, file name)


@dataclass(frozen=True)
class ReportFolder:
    path: Path
    inputs: tuple[Path, ...]  # the files that the study reads
    store: Store

    @classmethod
    def of(
        cls, options: Options, experiment: Experiment, store: Store, run_id: str
    ) -> "ReportFolder":
        inputs = (*options.inputs, *input_files(experiment.model_dump()))
        return cls(options.folder(run_id), inputs, store)

    def check(self) -> None:
        """Refuses a folder in which a report might overwrite one of the user's files.

        The report's exact files are not known yet, so every name that it could use counts.
        """
        check_writable(self.path, "the report")
        if self.path.exists():
            # Some file systems ignore case, so that Report.md is in the way of report.md.
            names = {path.name.lower() for path in self.path.iterdir()}
            with machine_lock(str(self.path.resolve())):
                self._refuse_others(filter(FILE_NAMES.fullmatch, names), self._own_files())

    def fill(self, report: Path) -> None:
        """Copies the files in the folder `report` here, in place of an earlier report."""
        check_writable(self.path, "the report")
        self.path.mkdir(parents=True, exist_ok=True)
        with machine_lock(str(self.path.resolve())):
            old, new = self._own_files(), _checksums(report.iterdir())
            self._refuse_others(_names(new), old)
            self._list(old | new)  # after a kill midway, the files of both reports are known
            for name in _names(new):
                self._write(name, (report / name).read_bytes())
            for name in _names(old) - _names(new):
                (self.path / name).unlink()
            self._list(new)

    def _refuse_others(self, names: Iterable[str], own: Checksums) -> None:
        taken = [name for name in set(names) - _names(own) if os.path.lexists(self.path / name)]
        if taken:
            raise BadInput(
                f"The report would overwrite your {', '.join(sorted(taken))} in {self.path}. "
                "Choose another folder with --out, or move what is yours."
            )

    def _own_files(self) -> Checksums:
        known = self._listed() if os.path.lexists(self.path / CHECKSUMS) else self._stored()
        names, inputs = _names(known), [file for file in self.inputs if file.exists()]
        return known & _checksums(
            path
            for path in self.path.iterdir()
            if path.name in names and path.is_file() and not path.is_symlink()
            if not any(map(path.samefile, inputs))
        )

    def _listed(self) -> Checksums:
        path = self.path / CHECKSUMS
        if path.is_file() and not path.is_symlink():
            text = path.read_text("utf-8", errors="replace")
            if len(found := re.findall(r"(?m)^([0-9a-f]{64})  (.+)$", text)) == text.count("\n"):
                return set(found)
        raise BadInput(f"{path} is not a list that regstudy wrote. Move it, or use another --out.")

    def _stored(self) -> Checksums:
        """Version 0.1.0 left no list, but the store has a copy of the report that it wrote."""
        with (
            suppress(OSError, ValueError, KeyError, TypeError),  # it is no study of this store
            tempfile.TemporaryDirectory() as folder,
        ):
            run_id = str(json.loads((self.path / "summary.json").read_bytes())["run_id"])
            run = StudyRun(self.store, self.store.find(run_id))
            return _checksums(run.download_report(Path(folder)))
        return set()

    def _list(self, files: Checksums) -> None:
        lines = (f"{checksum}  {name}\n" for checksum, name in sorted(files))
        self._write(CHECKSUMS, "".join(lines).encode())

    def _write(self, name: str, content: bytes) -> None:
        """Writes by renaming, which leaves no half-written file and does not follow a hard link."""
        partial = self.path / _PARTIAL
        partial.unlink(missing_ok=True)
        partial.write_bytes(content)
        partial.replace(self.path / name)


def _checksums(files: Iterable[Path]) -> Checksums:
    return {(hashlib.sha256(file.read_bytes()).hexdigest(), file.name) for file in files}


def _names(files: Checksums) -> set[str]:
    return {name for _, name in files}
