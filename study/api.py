"""regstudy from Python. The command line calls these same functions.

Slow imports wait until the settings are known to be good, and until the workers have started.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from study.config import loading
from study.config.defaults import lookup, merged
from study.config.experiment import Experiment, changed
from study.errors import BadInput, suggestion
from study.options import Options
from study.regularizers import CONTROL, REGULARIZERS

if TYPE_CHECKING:
    from study.matching import Reproduction
    from study.materials import Materials
    from study.records import Manifest, Record
    from study.result import Result
    from study.tracking.parent import StudyRun

Source = str | Path | Mapping[str, Any] | None


class Keywords(TypedDict, total=False):
    """What every function here takes. None means not given."""

    data: Any  # a file, a DataFrame, a pair (x, y), a Dataset, or the `data` section as a mapping
    validation: Any
    test: Any
    target: str | None
    model: Callable[..., Any] | str | Mapping[str, Any] | None  # a factory, a kind or the section
    loss: Callable[..., Any] | str | None
    arms: str | Sequence[str] | None
    trials: int | None
    seed: int | None
    set: Mapping[str, Any] | None  # any setting, by its dotted key or nested
    training: Mapping[str, Any] | None
    search: Mapping[str, Any] | None
    confirm: Mapping[str, Any] | None
    vary: Mapping[str, Any] | None
    out: str | Path | None
    workers: int | None
    scheduler: str | None
    experiment_name: str | None
    run_name: str | None
    tags: Mapping[str, Any] | None
    quiet: bool
    launcher: str | None


_SETTINGS = {
    "data": "data.path",
    "validation": "data.validation",
    "test": "data.test",
    "target": "data.target",
    "model": "model.factory",
    "loss": "model.loss",
    "arms": "search.arms",
    "trials": "search.trials",
    "seed": "seed",
}
_OBJECTS = ("data", "validation", "test", "model", "loss")


def _given(keywords: Keywords) -> tuple[dict[str, Any], dict[str, Any], Options]:
    """The keywords as settings, as objects that no setting can hold, and as options."""
    for key in keywords.keys() - Keywords.__annotations__.keys():
        raise BadInput(f"There is no keyword '{key}'. {suggestion(key, Keywords.__annotations__)}")
    values: dict[str, Any] = {key: value for key, value in keywords.items() if value is not None}
    objects = {
        key: values.pop(key)
        for key in _OBJECTS
        if not isinstance(values.get(key, ""), str | Path | Mapping)
    }
    how = {key: values.pop(key) for key in Options.__dataclass_fields__ if key in values}
    return merged(*_layers(values, objects)), objects, Options.of(**how)


def _layers(values: Mapping[str, Any], objects: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for key, value in values.items():
        if key == "set":
            yield from (loading.nested(*item) for item in value.items())
        elif key == "model" and isinstance(value, str) and ":" not in value:
            yield {"model": {"kind": value}}
        else:
            is_section = isinstance(value, Mapping) or key not in _SETTINGS
            yield loading.nested(key if is_section else _SETTINGS[key], value)
    if "data" in objects:
        yield {"data": {"kind": "table", "path": None}}
    for key in objects.keys() & ("model", "loss"):
        from study.usercode import label

        is_built = key == "model" and hasattr(type(objects[key]), "state_dict")
        if is_built or not callable(objects[key]):
            raise BadInput(f"{key}= takes a function. For a model, one that builds a new module.")
        yield loading.nested(_SETTINGS[key], label(objects[key]))
        yield {"model": {"kind": "custom"}} if key == "model" else {}


def _loaded(source: Source, *settings: Mapping[str, Any]) -> Experiment:
    if isinstance(source, Mapping):
        return loading.load(None, source, *settings)
    return loading.load(source, *settings)


def _gathered(experiment: Experiment, objects: Mapping[str, Any]) -> Materials:
    from study.materials import Supplied, gather

    return gather(experiment, Supplied(**objects))


def _carried_out(
    experiment: Experiment,
    materials: Materials,
    options: Options,
    earlier: tuple[StudyRun, Manifest] | None = None,
    replay: Record | None = None,
) -> Result:
    from study.engine import executors

    with ExitStack() as stack:
        trainers, writers = executors.start(stack, experiment, materials, options)
        from study.lifecycle import carry_out

        return carry_out(
            experiment, materials, options, trainers, writers, stack.close, earlier, replay
        )


def run(experiment: Source = None, **keywords: Unpack[Keywords]) -> Result:
    """Searches, confirms and reports. `experiment` is a YAML file, a shipped name or a mapping."""
    settings, objects, options = _given(keywords)
    loaded = _loaded(experiment, settings)
    return _carried_out(loaded, _gathered(loaded, objects), options)


def train(
    experiment: Source = None,
    *,
    strength: float | None = None,
    lr: float | None = None,
    arm: str | None = None,
    **keywords: Unpack[Keywords],
) -> Result:
    """One setting, with no search. `strength` is λ, or the arm's own k, rate, radius or epoch."""
    settings, objects, options = _given(keywords)
    arm = arm or ("l2" if strength else CONTROL)
    if arm not in REGULARIZERS:
        raise BadInput(f"There is no arm '{arm}'. {suggestion(arm, REGULARIZERS)}")
    name = REGULARIZERS[arm].strength
    if name is None and strength:
        raise BadInput(f"The arm '{CONTROL}' has no strength. Leave --lambda or --arm out.")
    if strength is not None and not strength >= 0:
        raise BadInput(f"--lambda is {strength:g}, but a strength cannot be negative.")
    study = _loaded(experiment, settings)
    ranges = study.search.ranges_of(arm) | {
        key: (value, value)
        for key, value in ((name, strength), ("lr", lr))
        if key and value is not None
    }
    pinned = {key: ends for key, ends in ranges.items() if ends[0] == ends[1]}
    for key in filter(None, (name, None if study.training.exact else "lr")):
        if key not in pinned:
            raise BadInput(
                f"study train needs {'--lr' if key == 'lr' else '--lambda'} for the arm '{arm}'."
            )
    defaults = {key: (value, value) for key, value in REGULARIZERS[arm].neutral.items()}
    own = {key: ends for key, ends in (defaults | pinned).items() if key in (*defaults, "lr")}
    search = changed(study.search, arms=(arm,), control=False, ranges=own, arm_ranges={})
    single = loading.overridden(changed(study, search=search, vary=None))
    return _carried_out(single, _gathered(single, objects), options)


def _stored(run_id: str | None) -> StudyRun:
    from study.tracking.parent import StudyRun
    from study.tracking.store import Store

    store = Store()
    return StudyRun(store, store.find(run_id))


def load(run_id: str | None = None, out: str | Path | None = None) -> Result:
    """A finished study (by default your latest), with its report rebuilt from the store alone."""
    options, stored = Options.of(out=out), _stored(run_id)
    record, folder = stored.record(), options.folder(stored.id)
    from study.report.files import write_report
    from study.result import Result

    folder.mkdir(parents=True, exist_ok=True)
    write_report(record, folder)
    return Result(record, folder)


def _supplied_again(
    manifest: Manifest, settings: Mapping[str, Any], objects: Mapping[str, Any]
) -> Materials:
    """The user's rows and code, from where they were or from where they are now, checked."""
    from study.provenance import provenance

    stored = manifest.experiment.model_dump()
    for key, value in loading.flattened(settings):
        if key not in (*loading.FILE_KEYS, "data.kind", "model.kind") and value != lookup(
            stored, key
        ):
            raise BadInput(
                f"{key} cannot change in a stored study. Start a new one with study run."
            )
    if lookup(settings, "data.path") and manifest.experiment.data.kind == "synthetic":
        raise BadInput("This study draws synthetic data, so it takes no --data.")
    materials = _gathered(loading.overridden(manifest.experiment, settings), objects)
    was, now = manifest.provenance, provenance(manifest.experiment, materials)
    for what, key in (("data", "data_digest"), ("model code", "model_digest")):
        if getattr(was, key) != getattr(now, key):
            raise BadInput(
                f"The {what} has changed since the study began: its digest was {getattr(was, key)} "
                f"and is {getattr(now, key)}. Supply the original, or start a new study."
            )
    return materials


def resume(run_id: str | None = None, **keywords: Unpack[Keywords]) -> Result:
    """Finishes an interrupted study in its own run. With `trials`, extends a finished one."""
    trials = keywords.pop("trials", None)
    settings, objects, options = _given(keywords)
    stored = _stored(run_id)
    manifest = stored.manifest()
    search = manifest.experiment.search
    extended = trials is not None and trials != search.trials
    if extended:
        manifest.experiment = loading.overridden(
            manifest.experiment, {"search": {"trials": trials}}
        )
        if manifest.experiment.search.trials < search.trials:
            raise BadInput(
                f"--trials is a total, and the study already has {search.trials} for each arm."
            )
        if search.sampler == "grid":
            raise BadInput(
                "A finer grid has other points, so it cannot extend this one. Start a new study."
            )
    elif stored.run.info.status == "FINISHED":
        return load(stored.id, options.out)
    materials = _supplied_again(manifest, settings, objects)
    return _carried_out(manifest.experiment, materials, options, earlier=(stored, manifest))


def reproduce(run_id: str, **keywords: Unpack[Keywords]) -> Reproduction:
    """Runs a stored study again, as a new one, and compares the two."""
    from study.matching import Reproduction, mismatches
    from study.provenance import differences, provenance

    settings, objects, options = _given(keywords)
    record = _stored(run_id).record()
    materials = _supplied_again(record, settings, objects)
    changes = differences(record.provenance, provenance(record.experiment, materials))
    options = replace(options, tags={**options.tags, "reproduces": run_id})
    # Elsewhere a sampler would amplify the last digits, so the stored settings are trained again.
    result = _carried_out(record.experiment, materials, options, replay=record if changes else None)
    return Reproduction(result, changes, mismatches(record, result.record, exact=not changes))
