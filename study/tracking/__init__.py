"""Writes and reads runs. The only importer of MLflow, which reads these settings on import."""

import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
for _name, _value in {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # A server that goes away is waited for about a minute, where MLflow waits for four.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",
}.items():
    os.environ.setdefault(_name, _value)
