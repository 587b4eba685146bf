"""The entry in a study's Dataset column. It has sizes and column names, and no row."""

import json

from mlflow.entities import Dataset, DatasetInput

from study.config.data import SyntheticData
from study.records import Manifest
from study.tracking.naming import data_name

_MOST_COLUMNS = 100  # MLflow limits the length of a schema
_TYPES = {"numeric": "double", "categorical": "string"}


def dataset(manifest: Manifest) -> DatasetInput:
    data, read = manifest.experiment.data, manifest.description
    rows = read.rows_used if read else data.train_rows
    path = None if isinstance(data, SyntheticData) else data.path
    columns = [
        {"name": column.name[:80], "type": _TYPES[column.role]}
        for column in (read.columns if read else ())
        if column.role in _TYPES
    ][:_MOST_COLUMNS]
    return DatasetInput(
        Dataset(
            data_name(manifest),
            manifest.provenance.data_digest[:8],
            "local" if path else "code",
            json.dumps({"uri": path} if path else {"tags": {}}),
            json.dumps({"mlflow_colspec": columns}, ensure_ascii=False) if columns else None,
            json.dumps({"num_rows": rows}),
        )
    )
