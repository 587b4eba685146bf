"""The logged model takes the user's rows, and answers in the user's labels, as they were given."""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.utils import parametrizations

import study
from study.config.data import TableData
from study.data.tables.table import load_table
from tests.servers import answers, background, free_port, wait_for

X = np.random.default_rng(0).normal(size=(60, 3))
Y = X @ [1.0, 2.0, -3.0]
BRIEF = {"confirm": {"replicates": 2}, "search": {"replicates": 2}, "workers": 1, "quiet": True}


@pytest.fixture(autouse=True)
def _this_store(here, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{here}/mlflow.db")


def trained(**keywords):
    return mlflow.pyfunc.load_model(study.train(strength=1e-6, **BRIEF, **keywords).model_uri)


def test_arrays_with_a_column_that_is_no_feature():
    x = np.column_stack([np.arange(60), X])
    model = trained(data=(x, Y))
    for rows in (x, x.tolist(), torch.tensor(x), pd.DataFrame(x), x.reshape(60, 2, 2)):
        assert_allclose(model.predict(rows), Y, atol=1e-3)
    with pytest.raises(ValueError, match="needs 4 values"):
        model.predict(x[:, :2])


def test_integer_and_untidy_column_names():
    frame = pd.DataFrame(X, columns=[0, "age ", "Age "])
    model = trained(data=frame.assign(y=Y), target="y")
    for rows in (frame, frame.iloc[:, ::-1], frame.to_dict("list"), frame.to_dict("records")):
        assert_allclose(model.predict(rows), Y, atol=1e-3)


def test_a_file_without_a_header_as_pandas_reads_it():
    np.savetxt("rows.csv", np.column_stack([Y, X]), delimiter=",")
    model = trained(data="rows.csv", target="1")
    assert_allclose(model.predict(pd.read_csv("rows.csv", header=None)), Y, atol=1e-3)


def test_a_served_model_knows_the_category_none_and_the_labels_spacing():
    frame = pd.DataFrame({"age ": X[:, 0], "garage": ["None", "small", "large"] * 20})
    risk = ["High  risk " if garage == "None" else "low" for garage in frame.garage]
    frame.assign(risk=risk).to_csv("rows.csv", index=False)
    uri = study.train(strength=1e-3, data="rows.csv", target="risk", **BRIEF).model_uri
    assert mlflow.pyfunc.load_model(uri).predict(pd.read_csv("rows.csv")).tolist() == risk

    port, records = free_port(), frame.to_dict("records")
    bodies = [
        {"dataframe_records": records},
        {"dataframe_split": frame.to_dict("split")},
        {"inputs": records},
        {"inputs": frame.to_dict("list")},
        {"inputs": frame.to_numpy().tolist()},
        {"instances": records},
    ]
    requests = [(json.dumps(body), "application/json") for body in bodies]
    serve = [sys.executable, "-m", "mlflow", "models", "serve", "-m", uri, "--env-manager", "local"]
    with background([*serve, "--host", "127.0.0.1", "--port", port]):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"))
        for body, kind in [*requests, (Path("rows.csv").read_text(), "text/csv")]:
            url = f"http://127.0.0.1:{port}/invocations"
            with urlopen(Request(url, body.encode(), {"Content-Type": kind})) as response:
                assert json.load(response)["predictions"] == risk


def test_a_level_none_beside_missing_cells_stays_apart_with_a_note():
    frame = pd.DataFrame({"garage": ["None", "small", None] * 20, "y": Y})
    table = load_table(TableData(target="y"), frame)
    assert not table.blank_levels
    assert "level 'None' of 'garage'" in table.description.notes[0]


@pytest.mark.parametrize(
    ("labels", "in_csv"),
    [
        (("01", "02"), ("01", "02")),
        (("1", "2"), (1, 2)),
        (("false", "true"), (False, True)),
        ((False, True), (False, True)),
        ((0.0, 1.0), (0, 1)),
        ((0.5, 2.5), (0.5, 2.5)),
    ],
)
def test_labels_keep_their_spelling_and_in_a_frame_their_type(labels, in_csv):
    frame = pd.DataFrame({"x": Y, "y": labels * 30})
    frame.to_csv("rows.csv", index=False)
    assert repr(load_table(TableData(target="y"), frame).labels) == repr(labels)
    assert repr(load_table(TableData(target="y", path="rows.csv")).labels) == repr(in_csv)


def test_labels_of_mixed_types():
    y = pd.Series([7 if value > 0 else "07a" for value in Y])
    assert trained(data=(X, y)).predict(X).tolist() == y.tolist()


def test_a_parametrized_network_takes_tensors_and_requires_the_packages_that_it_uses(here):
    import yaml

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = parametrizations.weight_norm(nn.Linear(3, 1))

        def forward(self, x):
            from scipy.constants import kilo

            return self.layer(x) * kilo / yaml.safe_load("1000")

    x = torch.tensor(X, dtype=torch.float32)
    model = trained(data=(x, Y), model=Net, lr=0.1, training={"epochs": 60})
    for rows in (x, X, X.tolist()):
        assert_allclose(model.predict(rows), Y, atol=0.3)
    pins = next(here.rglob("requirements.txt")).read_text().split()
    expected = {"mlflow", "numpy", "pandas", "torch", "cloudpickle", "scipy", "PyYAML"}
    assert {pin.partition("==")[0] for pin in pins} == expected
