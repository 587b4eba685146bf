"""Addresses of pages in the MLflow UI. Each begins with `#`, so it works on any host and port."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from study.tracking.store import IS_STUDY


def _page(path: str, **query: str) -> str:
    """A page's address. Without the workflow type, MLflow would open its empty page of traces."""
    query = {"workflowType": "machine_learning", **query}
    if workspace := os.environ.get("MLFLOW_WORKSPACE"):
        query["workspace"] = workspace
    return f"#/{path}?{urlencode(query, quote_via=quote)}"


def experiments() -> str:
    return _page("experiments")


@dataclass(frozen=True)
class Links:
    """The pages of one experiment. Only ids and regstudy's own words go into a search filter."""

    experiment_id: str

    def _within(self, path: str, **query: str) -> str:
        return _page(f"experiments/{self.experiment_id}/{path}", **query)

    def studies(self) -> str:
        return self._within("runs", searchFilter=IS_STUDY)

    def run(self, run_id: str) -> str:
        return self._within(f"runs/{run_id}")

    def file(self, run_id: str, path: str) -> str:
        return self._within(f"runs/{run_id}/artifacts/{path}")

    def model(self, model_id: str) -> str:
        return self._within(f"models/{model_id}")

    def trials(self, run_id: str, metric: str, rising: bool) -> str:
        """A study's trials in a table, which shows this metric and is sorted by it."""
        return self._within(
            "runs",
            searchFilter=f"tags.mlflow.parentRunId = '{run_id}'",
            orderByKey=f"metrics.`{metric}`",
            orderByAsc=json.dumps(rising),
        )

    def chart(self, run_ids: Sequence[str], metrics: Sequence[str], log: bool) -> str:
        return _page(
            "metric",
            runs=json.dumps(run_ids),
            experiments=json.dumps([self.experiment_id]),
            metric=json.dumps(metrics[0]),
            plot_metric_keys=json.dumps(metrics),
            x_axis="step",
            y_axis_scale="log" if log else "linear",
        )
