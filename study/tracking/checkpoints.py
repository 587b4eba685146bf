"""A study's finished rounds, as files of its run. A resume starts from them.

A round of an arm's search on all rows has a file of its own in `rounds`. The other searches, of
references and inside outer folds, are many and short, so their rounds share files in `searches`.
"""

import json
import tempfile
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from study.records import Round, Trial
from study.regularizers.base import Setting
from study.search.tuning import SearchKey
from study.tracking.parent import StudyRun

ROUNDS, SEARCHES = "rounds", "searches"
_TRIALS = TypeAdapter(list[Trial])


def _packed(finished: Round, prefix: str = "") -> dict[str, np.ndarray]:
    trials = np.frombuffer(_TRIALS.dump_json(finished.trials), np.uint8)
    arrays = {"trials": trials, "curves": finished.curves, "first_curves": finished.first_curves}
    return {prefix + name: array for name, array in arrays.items()}


def _unpacked(arrays: Mapping[str, np.ndarray], prefix: str = "") -> Round:
    trials = _TRIALS.validate_json(arrays[f"{prefix}trials"].tobytes())
    return Round(trials, arrays[f"{prefix}curves"], arrays[f"{prefix}first_curves"])


def _save(run: StudyRun, folder: str, name: str, arrays: Mapping[str, np.ndarray]) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        path = Path(temporary) / f"{name}.npz"
        np.savez(path, allow_pickle=False, **arrays)
        run.client.log_artifact(run.id, str(path), folder)


def save_round(run: StudyRun, key: SearchKey, finished: Round) -> None:
    name = f"{key.point:03}-{key.name}-{finished.trials[0].number:06}"
    _save(run, ROUNDS, name, _packed(finished))


def save_together(run: StudyRun, rounds: Sequence[tuple[SearchKey, Round]]) -> None:
    arrays = {"keys": np.array(json.dumps([key for key, _ in rounds]))}
    for at, (_, finished) in enumerate(rounds):
        arrays |= _packed(finished, f"{at}.")
    _save(run, SEARCHES, uuid.uuid4().hex, arrays)


def _files(run: StudyRun, folder: str) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """The stored files. A half-written file is left out, so its rounds are trained again."""
    if not run.files(folder):
        return
    with tempfile.TemporaryDirectory() as temporary:
        for path in Path(run.client.download_artifacts(run.id, folder, temporary)).glob("*.npz"):
            try:
                with path.open("rb") as file, np.load(file) as stored:
                    arrays = dict(stored)
            except (zipfile.BadZipFile, EOFError, ValueError):
                continue
            yield path.stem, arrays


def stored_rounds(run: StudyRun) -> dict[SearchKey, list[Round]]:
    """Each search's rounds, in order."""
    found = defaultdict(list)
    for name, arrays in _files(run, ROUNDS):
        finished = _unpacked(arrays)
        found[SearchKey(int(name[:3]), finished.trials[0].arm, None)].append(finished)
    for _, arrays in _files(run, SEARCHES):
        for at, key in enumerate(json.loads(str(arrays["keys"]))):
            found[SearchKey(*key)].append(_unpacked(arrays, f"{at}."))
    return {key: sorted(own, key=lambda r: r.trials[0].number) for key, own in found.items()}


def stored_settings(run: StudyRun) -> dict[SearchKey, list[Setting]]:
    """What each search of a finished study tried, in order."""
    tried = {
        key: list({trial.number: trial.setting for r in rounds for trial in r.trials}.values())
        for key, rounds in stored_rounds(run).items()
    }
    for point, comparison in enumerate(run.record().comparisons):
        for name, arm in comparison.arms.items():
            tried[SearchKey(point, name, None)] = [trial.setting for trial in arm.trials]
    return tried


def last_round(run: StudyRun) -> int:
    """The number of the first trial in the furthest round that is stored."""
    return max((int(Path(name).stem[-6:]) for name in run.files(ROUNDS)), default=0)
