"""The logged model. MLflow stores this script, and runs it wherever the model is loaded.

It imports nothing from `study`: the encoder's source is among its artifacts. So a model predicts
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


def _module(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _first(output: Any) -> Any:
    """Of a module with several outputs."""
    if hasattr(output, "logits"):
        return output.logits
    if isinstance(output, Mapping):
        return output.get("logits", next(iter(output.values())))
    return output[0] if isinstance(output, tuple | list) else output


def _array(rows: Any) -> np.ndarray:
    return np.asarray(rows.detach().cpu() if hasattr(rows, "detach") else rows)


def _frame(rows: Any) -> pd.DataFrame | None:
    """Rows that come with column names, or None."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, Mapping):
        return pd.DataFrame({name: np.atleast_1d(cells) for name, cells in rows.items()})
    if isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
        # MLflow's server wraps each cell of such records in an array.
        records = [{name: np.asarray(cell).tolist() for name, cell in row.items()} for row in rows]
        return pd.DataFrame(records, dtype=object)
    return None


class Winner(PythonModel):
    def load_context(self, context: Any) -> None:
        folder = Path(context.artifacts["fit"])
        self.fit = json.loads((folder / "fit.json").read_text("utf-8"))
        self.encoder = self.network = None
        if self.fit["encoder"]:
            encoding = _module(folder / "encoding.py")
            self.encoder = encoding.Encoder.from_json(self.fit["encoder"])
            self.cells, self.units = encoding.Cells, _module(folder / "units.py")
        if self.fit["weights"] is None:
            self.network = pickle.loads((folder / "network.pkl").read_bytes())

    def _table(self, rows: Any) -> pd.DataFrame:
        """The rows under the table's column names. Unnamed columns are taken in its order."""
        assert self.encoder is not None
        columns = self.fit["columns"]
        inputs = [name for name in columns if name != self.fit["target"]]
        by_width = {len(names): names for names in (self.encoder.columns, inputs, columns)}
        frame = _frame(rows)
        if frame is None:
            cells = _array(rows)
            frame = pd.DataFrame(cells.reshape(len(cells), -1))
            if frame.shape[1] not in by_width:
                raise ValueError(f"A row needs {len(inputs)} values, and has {frame.shape[1]}.")
            return frame.set_axis(by_width[frame.shape[1]], axis=1)
        # pandas numbers the columns of an array, or of a file without a header, from 0.
        numbered = [*map(str, frame.columns)] == [*map(str, range(frame.shape[1]))]
        if numbered and "0" not in columns and frame.shape[1] in by_width:
            return frame.set_axis(by_width[frame.shape[1]], axis=1)
        return frame

    def _inputs(self, rows: Any) -> np.ndarray:
        if self.encoder is not None:
            table = self.encoder.select(self._table(rows)).set_axis(self.encoder.columns, axis=1)
            for name, level in self.fit["blank_levels"].items():
                table[name] = table[name].astype(object).fillna(level)
            codes = self.fit["column_codes"]
            for name, unit in self.fit["units"].items():
                missing = [*self.encoder.missing, *codes.get(name, ())]
                table[name] = self.units.without_unit(table[name], unit, missing)
            for name, own in codes.items():
                cells = self.cells(own, self.encoder.decimal)
                table[name] = table[name].mask(cells.blank(table[name]))
            return np.asarray(self.encoder.transform(table))
        if self.fit["shape"] is None:
            return _array(rows)
        x, shape = _array(rows), tuple(self.fit["shape"])
        if x.shape[1:] not in (shape, (np.prod(shape),)):  # a CSV holds flat rows
            raise ValueError(f"A row needs the shape {shape}, and has {x.shape[1:]}.")
        return x.reshape(-1, *shape)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        if self.network is None:
            weights = np.array(self.fit["weights"])
            return np.asarray(x @ weights[:, :-1].T + weights[:, -1])
        import torch

        inputs = torch.tensor(np.ascontiguousarray(x), dtype=getattr(torch, self.fit["dtype"]))
        with torch.no_grad():
            parts = inputs.tensor_split(-(-len(inputs) // 1024) or 1)
            return np.concatenate([np.atleast_1d(_first(self.network(p)).numpy()) for p in parts])

    def _outputs_of_several(self, rows: Any) -> np.ndarray:
        """For a module whose input is a tuple or a mapping of arrays, which is one batch."""
        import torch

        def tensor(values: Any) -> Any:
            result = torch.tensor(
                _array(values.tolist() if isinstance(values, pd.Series) else values)
            )
            return (
                result.to(getattr(torch, self.fit["dtype"]))
                if result.is_floating_point()
                else result
            )

        assert self.network is not None
        call, form = self.fit["call"], self.fit["call"]["form"]
        if isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
            rows = _frame(rows)
        x: Any
        if isinstance(rows, Mapping | pd.DataFrame):
            x = {key: tensor(part) for key, part in rows.items() if key not in call["unwanted"]}
        else:
            x = [tensor(part) for part in rows]
        with torch.no_grad():
            output = (
                self.network(**x)
                if form == "keywords"
                else self.network(*(x if form == "positional" else [x]))
            )
        return np.atleast_1d(_first(output).numpy())

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> Any:
        """Targets in their own units, or labels; with `probabilities`, a column for each class."""
        classes = self.fit["classes"]
        if self.fit["call"].get("is_tensor", True):
            outputs = self._outputs(x := self._inputs(model_input))
        else:
            x = outputs = self._outputs_of_several(model_input)
        # Under the user's own loss, only a score for each class is known to mean a label.
        if self.fit["raw"] and not (classes and outputs.size == len(x) * len(classes)):
            return outputs
        outputs = outputs.reshape(len(x), -1).astype(float)
        if not classes:
            return outputs[:, 0] * self.fit["y_scale"] + self.fit["y_shift"]
        logits = outputs if outputs.shape[1] > 1 else np.hstack([0 * outputs, outputs])
        if logits.shape[1] > len(classes):  # the module knows classes that the rows lacked
            classes = list(range(logits.shape[1]))
        if params and params.get("probabilities"):
            chances = np.exp(logits - np.logaddexp.reduce(logits, 1, keepdims=True))
            return pd.DataFrame(chances, columns=[str(label) for label in classes])
        mixed = len(set(map(type, classes))) > 1  # NumPy would give them all one type
        return np.array(classes, dtype=object if mixed else None)[logits.argmax(1)]


set_model(Winner())
