"""What a study, its data and its model are called in MLflow."""

import re
from pathlib import PurePath

from study.config.data import SyntheticData
from study.config.options import MAX_RUN_NAME
from study.records import Manifest

# MLflow gives a run without a name one such as agreeable-mule-928.
MADE_UP = re.compile(r"[a-z]+-[a-z]+-\d{1,4}")
_LONGEST_PART = 100


def _tidy(text: str) -> str:
    """One short line, which any database can store."""
    return " ".join(re.sub(r"[\0\ud800-\udfff]", "?", text).split())[:_LONGEST_PART]


def _function(reference: str | None) -> str:
    """The name in `FILE.py:name`."""
    return (reference or "").rpartition(":")[2].rpartition(".")[2].strip("<>")


def data_name(manifest: Manifest) -> str:
    data = manifest.experiment.data
    if isinstance(data, SyntheticData):
        return f"synthetic {data.train_rows} x {data.features}"
    file = PurePath(data.path).name if data.path else ""
    return _tidy(file or data.bundled or _function(data.factory) or "data from Python")


def study_name(manifest: Manifest, origin: str) -> str:
    """Such as `sparse` or `Hitters.csv: Salary`. `origin` names the experiment's file, if any."""
    experiment, read = manifest.experiment, manifest.description
    data, model = experiment.data, experiment.model
    name, details = _tidy(origin), []
    if not name or (not isinstance(data, SyntheticData) and data.path):
        target = f": {_tidy(read.target)}" if read and read.columns else ""
        network = _function(model.factory or experiment.training.loop) or model.kind
        name, details = data_name(manifest) + target, [name or network.removesuffix("linear")]
    if not experiment.search.control:
        details.append(f"one setting of {experiment.arms[0]}")
    detail = ", ".join(filter(None, details))
    return (f"{name} ({detail})" if detail else name)[:MAX_RUN_NAME]


def model_name(study: str, arm: str) -> str:
    """Such as `Hitters Salary - l1`. MLflow refuses some punctuation in a model's name."""
    without_extension = re.sub(r"\.\w+: ", " ", study, count=1)
    return " ".join(re.sub(r"""[/:.%"']""", " ", f"{without_extension} - {arm}").split())
