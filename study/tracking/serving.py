"""The logged model. MLflow stores this script, and runs it wherever the model is loaded.

It imports nothing from `study`: the encoder's source is one of its artifacts. So a model predicts
the same under any later regstudy, or none.
"""

import importlib.util
import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


def _first(output: Any) -> Any:
    """Of a module with several outputs."""
    if isinstance(output, Mapping):
        return output.get("logits", next(iter(output.values())))
    return output[0] if isinstance(output, tuple | list) else output


class Winner(PythonModel):
    def load_context(self, context: Any) -> None:
        folder = Path(context.artifacts["fit"])
        self.fit = json.loads((folder / "fit.json").read_text("utf-8"))
        self.encoder = self.network = None
        if self.fit["encoder"]:
            spec = importlib.util.spec_from_file_location("encoding", folder / "encoding.py")
            assert spec is not None and spec.loader is not None
            spec.loader.exec_module(encoding := importlib.util.module_from_spec(spec))
            self.encoder = encoding.Encoder.from_json(self.fit["encoder"])
        if self.fit["weights"] is None:
            self.network = pickle.loads((folder / "network.pkl").read_bytes())

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        if self.network is None:
            weights = np.array(self.fit["weights"])
            return np.asarray(x @ weights[:, :-1].T + weights[:, -1])
        import torch

        inputs = torch.tensor(x, dtype=getattr(torch, self.fit["dtype"]))
        with torch.no_grad():
            parts = inputs.tensor_split(-(-len(inputs) // 1024) or 1)
            return np.concatenate([np.atleast_1d(_first(self.network(p)).numpy()) for p in parts])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> Any:
        """Targets in their own units, or labels; with `probabilities`, a column for each class."""
        if self.encoder is None:
            x = np.asarray(model_input).reshape(-1, *self.fit["shape"])
        else:
            x = self.encoder.transform(model_input)
        outputs, classes = self._outputs(x), self.fit["classes"]
        # Under the user's own loss, only a score for each class is known to mean a label.
        if self.fit["raw"] and not (classes and outputs.size == len(x) * len(classes)):
            return outputs
        outputs = outputs.reshape(len(x), -1).astype(float)
        if not classes:
            return outputs[:, 0] * self.fit["y_scale"] + self.fit["y_shift"]
        logits = outputs if outputs.shape[1] > 1 else np.hstack([0 * outputs, outputs])
        if params and params.get("probabilities"):
            chances = np.exp(logits - np.logaddexp.reduce(logits, 1, keepdims=True))
            return pd.DataFrame(chances, columns=[str(label) for label in classes])
        return np.array(classes)[logits.argmax(1)]


set_model(Winner())
