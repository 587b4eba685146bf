"""Sources whose inputs, of any shape, reach the user's model untouched."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from study import seeds
from study.config.experiment import Experiment
from study.config.resolved import ResolvedExperiment
from study.data.fixed import FixedSource
from study.data.folds import fold
from study.data.replicate import Draw, Replicate
from study.data.source import Defaults
from study.data.tables.limits import FEWEST_ROWS
from study.data.tables.parts import OWN_ROWS, OWN_TEST, OWN_VALIDATION
from study.data.tables.table import Table
from study.data.tensors.datasets import MAX_BYTES, Part
from study.data.tensors.live import Datasets, LiveRows
from study.data.tensors.scan import Scan, scan
from study.data.tensors.targets import Targets, read_targets
from study.errors import BadInput
from study.records import Design
from study.records.description import Description
from study.tasks.base import Task
from study.usercode.batches import tensors

LARGEST_LIVE_BATCH = 128  # caps the default batch size, since a row's use of memory is not known
_NAMES = ("training", "validation", "test")


class ArraySource(FixedSource):
    batch_size: int | None = None  # that of the user's DataLoader, if they gave one

    def __init__(
        self,
        x: Any,
        targets: Targets,
        sizes: Mapping[int, int],
        experiment: Experiment,
        halves_validation: bool,
    ) -> None:
        """`sizes` counts the rows of each value of `Table.part`, in order.

        With `halves_validation`, half of the validation rows become test rows if there are none.
        """
        if sizes[OWN_ROWS] < FEWEST_ROWS:
            raise BadInput(
                f"Too few rows: there are {sizes[OWN_ROWS]}, and {FEWEST_ROWS} are needed."
            )
        part, (y, task, classes) = np.repeat(list(sizes), list(sizes.values())), targets
        description = Description(
            task=task,
            target=getattr(experiment.data, "target", None) or "target",
            classes=[str(label) for label in classes],
            rows_used=len(part),
        )
        if isinstance(x, np.ndarray):
            description.notes += [
                f"Each input is an array of shape {x.shape[1:]} and type {x.dtype}."
            ]
        if halves_validation and OWN_TEST not in sizes and sizes.get(OWN_VALIDATION, 0) > 3:
            rows = seeds.stream(0, "test half").permutation(np.flatnonzero(part == OWN_VALIDATION))
            by_class = rows[np.argsort(y[rows], kind="stable")] if classes else rows
            part[by_class[1::2]] = OWN_TEST
            description.notes += [
                "Half of the validation rows are kept for the final test. To validate on all of "
                "them, give test rows too."
            ]
        table = Table(
            features=x,
            target=y,
            classes=classes,
            groups=None,
            times=None,
            part=part,
            unpenalized=(),
            missing=(),
            decimal=".",
            description=description,
            labels=classes,
        )
        super().__init__(table)
        self.is_flat = False

    def defaults(self, experiment: Experiment) -> Defaults:
        usual = super().defaults(experiment)
        return replace(
            usual,
            batch_size=self.batch_size or usual.batch_size,
            task=self.table.description.task,
        )


def from_arrays(
    pairs: Mapping[int, tuple[Any, Any]], experiment: Experiment, halves_validation: bool
) -> ArraySource:
    if len({(x.shape[1:], y.shape[1:]) for x, y in pairs.values()}) > 1:
        raise BadInput("The validation or test rows differ in shape from the training rows.")
    if sum(np.asarray(x).nbytes for x, _ in pairs.values()) > MAX_BYTES:
        raise BadInput(
            f"The inputs are past the limit of {MAX_BYTES >> 30} GB for arrays. Pass a Dataset, "
            "which is read live."
        )
    x, y = (np.concatenate([np.asarray(pair[at]) for pair in pairs.values()]) for at in (0, 1))
    if x.dtype.kind not in "biuf":
        raise BadInput(f"A custom model takes numbers, and the inputs are of type {x.dtype}.")
    if not np.isfinite(x).all():
        raise BadInput("The arrays hold missing or infinite values. Fill or remove them.")
    sizes = {code: len(pair[0]) for code, pair in pairs.items()}
    return ArraySource(x, read_targets(y, experiment), sizes, experiment, halves_validation)


class LiveSource(ArraySource):
    def __init__(self, parts: Mapping[int, Part], experiment: Experiment) -> None:
        self.datasets = datasets = Datasets(list(parts.values()))
        datasets.save_before_reading()
        scans = {code: scan(part) for code, part in parts.items()}
        first, count = scans[OWN_ROWS], int(datasets.starts[-1])
        if first.y.ndim > 1:  # with several targets in each row, the targets are read live too
            targets = read_targets(first.y, experiment)._replace(y=np.arange(count))
        elif any(each.y.ndim > 1 for each in scans.values()):
            raise BadInput("The validation or test rows differ in shape from the training rows.")
        else:
            targets = read_targets(np.concatenate([s.y for s in scans.values()]), experiment)
        is_numbered = [*map(repr, targets.classes)] == [*map(repr, range(len(targets.classes)))]
        example = next(tensors(first.first.x), None)
        if example is None and not hasattr(first.first.x, "to"):
            raise BadInput("The inputs hold no tensor. Turn them into tensors in a collate_fn.")
        rows = LiveRows(
            datasets,
            np.arange(count),
            () if example is None else tuple(example.shape[1:]),
            np.dtype(float)
            if example is None or example.is_floating_point()
            else example.numpy(force=True).dtype,
            all(each.is_uniform for each in scans.values()),
            {} if is_numbered else {label: at for at, label in enumerate(targets.classes)},
        )
        sizes = {code: len(part) for code, part in parts.items()}
        super().__init__(rows, targets, sizes, experiment, halves_validation=True)
        self.cells = datasets.memory // 16
        self._digests = [each.digest for each in scans.values()]
        description = self.table.description
        description.notes.insert(0, _how_read(first))
        description.cautions += _cautions(scans)

    def defaults(self, experiment: Experiment) -> Defaults:
        usual = super().defaults(experiment)
        return replace(
            usual, batch_size=self.batch_size or min(usual.batch_size, LARGEST_LIVE_BATCH)
        )

    def replicate(self, experiment: ResolvedExperiment, draw: Draw, task: Task) -> Replicate:
        """One split of the rows.

        No fit trains on the user's validation rows, because their Dataset may read them
        differently, for example without augmentation.
        """
        table = self.table
        if draw.purpose == "final":
            table = replace(table, part=np.where(table.part == OWN_ROWS, OWN_ROWS, OWN_TEST))
        return fold(table, experiment, draw, task)

    def with_splits(self, design: Design, experiment: ResolvedExperiment) -> Design:
        final = {"final_rows": len(self.datasets.parts[0])}
        return super().with_splits(design, experiment).model_copy(update=final)

    def contents(self, experiment: Experiment) -> Iterator[str | np.ndarray]:
        yield from self._digests
        yield from (self.table.target, self.table.part.astype(np.int64))

    def why_unsendable(self) -> str:
        return self.datasets.why_unsendable()


def _how_read(training: Scan) -> str:
    kind = "Its rows are random, and drawn anew" if training.is_random else "It is read anew"
    return f"The rows come from a Dataset. {kind} in each epoch."


def _cautions(scans: Mapping[int, Scan]) -> Iterator[str]:
    validation = OWN_VALIDATION if OWN_VALIDATION in scans else OWN_ROWS
    origins = {"validation": validation, "test": OWN_TEST if OWN_TEST in scans else validation}
    if random := [name for name, code in origins.items() if scans[code].is_random]:
        yield (
            f"The {' and '.join(random)} rows come from a random Dataset, so they are scored with "
            "its augmentation on. To score clean rows, pass a Dataset without it as validation."
        )
    for code, each in scans.items():
        if not each.follows_seed:
            yield (
                f"The {_NAMES[code]} Dataset draws random numbers that no seed controls, so this "
                "study cannot be repeated exactly. Draw from the global generators of torch, "
                "NumPy or random."
            )
