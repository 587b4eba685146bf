"""The public functions of regstudy. The command line calls these same functions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from study.api.execution import execute_study, gather_resources
from study.api.keywords import Keywords, split_keywords
from study.api.one_setting import with_one_setting
from study.api.stored import (
    open_study,
    rebuild_report,
    reload_resources,
    with_more_trials,
    with_moved_files,
)
from study.config import loading
from study.config.experiment import Experiment
from study.config.options import Options, input_files
from study.config.references import code_keys
from study.process_state import isolated

if TYPE_CHECKING:
    from study.run.reproduce import Reproduction
    from study.run.result import Result

Source = str | Path | Mapping[str, Any] | None


@isolated()
def run(experiment: Source = None, **keywords: Unpack[Keywords]) -> Result:
    """Runs a whole study: the search, the confirmation and the report.

    `experiment` is a YAML file, the name of a shipped experiment, or a mapping of settings. The
    keywords override its settings.
    """
    loaded, objects, options = _load_settings(experiment, keywords)
    return execute_study(loaded, gather_resources(loaded, objects), options)


@isolated()
def train(
    experiment: Source = None,
    *,
    strength: float | None = None,
    lr: float | None = None,
    arm: str | None = None,
    **keywords: Unpack[Keywords],
) -> Result:
    """Trains one setting, without a search.

    `strength` is λ. For an arm that has no λ, it is the arm's main strength, such as its dropout
    rate. The default arm is `l2` if a strength above zero is given, and otherwise the control.
    """
    loaded, objects, options = _load_settings(experiment, keywords)
    single = with_one_setting(loaded, arm, strength, lr)
    return execute_study(single, gather_resources(single, objects), options)


@isolated()
def load(run_id: str | None = None, out: str | Path | None = None) -> Result:
    """Loads a finished study, by default your latest, and rebuilds its report from the store."""
    options = Options.of(out=out)
    return rebuild_report(open_study(run_id), options)


@isolated()
def resume(run_id: str | None = None, **keywords: Unpack[Keywords]) -> Result:
    """Finishes an interrupted study in the same MLflow run. With `trials`, it extends a study."""
    trials = keywords.pop("trials", None)
    settings, objects, options = split_keywords(keywords)
    stored = open_study(run_id)
    manifest = stored.manifest()
    if trials is not None and trials != manifest.experiment.search.trials:
        manifest.experiment = with_more_trials(stored, manifest.experiment, trials)
    elif stored.run.info.status == "FINISHED":
        from study.run.terminal import Display

        with_moved_files(stored, manifest.experiment, settings)
        Display(options.quiet).note(
            f"Study {stored.id} is already finished. To resume another, give its run id."
        )
        return rebuild_report(stored, options)
    stored.check_writable()
    relocated = with_moved_files(stored, manifest.experiment, settings)
    resources = reload_resources(manifest, relocated, objects, stored.failed_in_code)
    options = replace(options, inputs=input_files(relocated.model_dump()))
    return execute_study(manifest.experiment, resources, options, earlier=(stored, manifest))


@isolated()
def reproduce(run_id: str, **keywords: Unpack[Keywords]) -> Reproduction:
    """Runs a stored study again, as a new one, and compares the two."""
    from study.run.provenance import differences, provenance
    from study.run.reproduce import Reproduction, method_changes, mismatches
    from study.tracking.checkpoints import stored_settings

    settings, objects, options = split_keywords(keywords)
    stored = open_study(run_id)
    record = stored.record()
    relocated = with_moved_files(stored, record.experiment, settings)
    resources = reload_resources(record, relocated, objects)
    changes = differences(record.provenance, provenance(record.experiment, resources))
    changes += method_changes(record)
    tags = {"mlflow.runName": f"{stored.run.info.run_name[:200]} (reproduced)", **options.tags}
    options = replace(options, tags={**tags, "reproduces": run_id})
    # With other versions or hardware, a sampler would turn differences in the last digits into
    # other trials. So the stored settings are trained again instead.
    replay = stored_settings(stored) if changes else None
    result = execute_study(relocated, resources, options, replay=replay)
    return Reproduction(result, changes, mismatches(record, result.record, exact=not changes))


def _load_settings(
    source: Source, keywords: Keywords
) -> tuple[Experiment, dict[str, Any], Options]:
    """The checked experiment, the Python objects among the keywords, and the options."""
    file, base = (None, source) if isinstance(source, Mapping) else (source, None)
    settings, objects, options = split_keywords(keywords, base)
    is_default = not ({"data", "model"} & settings.keys() or code_keys(settings))
    origin = Path(file).stem if file else loading.DEFAULT * is_default
    return loading.load(file, settings), objects, replace(options, origin=origin)
