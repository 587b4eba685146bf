import json
import subprocess
import sys
from urllib.request import Request, urlopen

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from torch import nn

import study
from tests.servers import answers, background, free_port, wait_for
from tests.studies import TINY, environment

QUICK = {"set": TINY, "trials": 4, "workers": 1, "quiet": True}


@pytest.fixture
def houses():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "owner": [f"Person-{n}-Secret" for n in range(120)],
            "area": rng.uniform(40, 200, 120).round(7),
            "rooms": rng.integers(1, 7, 120),
            "<b>$town$|": rng.choice(["north", "south", "=1+1"], 120),
        }
    )
    frame["price"] = 3000 * frame.area + 9000 * frame.rooms + 5e4 * (frame.iloc[:, 3] == "south")
    frame["price"] += rng.normal(0, 5000, 120)
    return frame


def loaded(result):
    return mlflow.pyfunc.load_model(result.model_uri)


@pytest.fixture(autouse=True)
def _this_store(here, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{here}/mlflow.db")


def test_a_tables_model_takes_raw_rows_and_holds_none_of_them(here, houses):
    result = study.run(data=houses, target="price", **QUICK)
    weights = (
        pd.read_csv(result.folder / "coefficients.csv")
        .set_index("arm")
        .loc[result.record.main.recommended]
    )
    own = dict(zip(weights.feature, weights.weight, strict=True))
    town = np.array([own[f"<b>$town$|={name}"] for name in houses.iloc[:, 3]])
    expected = own["(intercept)"] + own["area"] * houses.area + own["rooms"] * houses.rooms + town
    assert own["area"] == pytest.approx(3000, rel=0.1)
    assert_allclose(loaded(result).predict(houses), expected, rtol=1e-9)

    odd = [
        {"area": None, "rooms": "?", "<b>$town$|": "unseen"},
        {"area": 100, "rooms": 2, "<b>$town$|": None},
    ]
    local = loaded(result).predict(pd.DataFrame(odd))
    assert local[0] == pytest.approx(houses.price.mean())
    port = free_port()
    serve = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        result.model_uri,
        "--env-manager",
        "local",
    ]
    with background([*serve, "--host", "127.0.0.1", "--port", port]):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"))
        body = json.dumps({"dataframe_records": odd}).encode()
        request = Request(
            f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
        )
        with urlopen(request) as response:
            assert_allclose(json.load(response)["predictions"], local)

    stored = b"".join(
        p.read_bytes() for p in [here / "mlflow.db", *(here / "mlruns").rglob("*")] if p.is_file()
    )
    assert b"south" in stored
    assert b"Secret" not in stored
    for value in [*houses.area, *houses.price]:
        assert repr(value)[:11].encode() not in stored or len(repr(value)) < 9
        assert np.float64(value).tobytes() not in stored


@pytest.mark.parametrize("labels", [["no", "yes"], [3, 5, 9]])
def test_a_classifier_answers_in_its_own_labels(houses, labels):
    x = houses[["area", "rooms"]]
    y = pd.qcut(houses.price, len(labels), labels=False).map(dict(enumerate(labels)))
    result = study.train(
        strength=0.05, data=(x, y), set={"data.task": "classification"}, workers=1, quiet=True
    )
    scaled = (x - x.mean()) / x.std(ddof=0)
    expected = LogisticRegression(C=1 / (120 * 0.05), tol=1e-10).fit(scaled, y)
    assert loaded(result).predict(x).tolist() == expected.predict(scaled).tolist()
    chances = loaded(result).predict(x, params={"probabilities": True})
    assert list(chances.columns) == [str(label) for label in labels]
    assert_allclose(chances, expected.predict_proba(scaled), atol=1e-4)


def test_an_mlp_answers_in_the_targets_units(houses):
    result = study.train(
        strength=0.01, lr=0.02, data=houses, target="price", model="mlp", workers=1, quiet=True
    )
    error = loaded(result).predict(houses) - houses.price
    assert error.std() < 0.1 * houses.price.std()
    # The folds' models are not the logged one, but wrong units would be off by the variance.
    assert 1 / 3 < result.arms["l2"].score.train_loss.mean / ((error**2).mean() / 2) < 3


def test_the_synthetic_model_has_learned_something():
    settings = {"data.train_rows": 400, "training.optimizer": "exact", "confirm.replicates": 2}
    model = loaded(study.train(set=settings, quiet=True))
    assert_allclose(model.predict(np.array([np.zeros(200), np.ones(200)])), [0.05, 2.05], atol=0.03)


def test_a_dataset_of_integers_with_the_users_own_loss_and_split():
    tokens = torch.randint(9, (160, 4), generator=torch.Generator().manual_seed(0))
    rows = torch.utils.data.TensorDataset(
        tokens, torch.stack([tokens.sum(1), tokens[:, 0]], 1) / 10
    )
    train, validation = (
        torch.utils.data.Subset(rows, part) for part in (range(130), range(130, 160))
    )

    def build():
        return nn.Sequential(nn.Embedding(9, 3), nn.Flatten(), nn.Linear(12, 2))

    result = study.run(
        data=train,
        validation=validation,
        model=build,
        loss=nn.L1Loss(),
        trials=4,
        workers=2,
        quiet=True,
        training={"epochs": 30, "batch_size": 16},
        search={"ranges": {"lr": (0.01, 0.05), "lambda": (0.01, 1)}},
        confirm={"replicates": 2},
    )
    design = result.record.main.design
    assert (design.own_validation, design.search_rows, design.test_rows) == (True, 130, 15)
    assert np.abs(loaded(result).predict(tokens.numpy()) - rows.tensors[1].numpy()).mean() < 0.15


def test_a_model_from_files_loads_without_them_and_without_regstudy(here):
    (here / "blocks.py").write_text(
        "from torch import nn\nclass Net(nn.Linear):\n"
        "    def forward(self, x):\n        return super().forward(x.flatten(1))\n"
    )
    (here / "my_models.py").write_text(
        "from blocks import Net\ndef build():\n    return Net(64, 10)\n"
    )
    settings = {
        "model.factory": "my_models.py:build",
        "training.epochs": 3,
        "confirm.replicates": 2,
    }
    result = study.train("digits", strength=0.01, lr=0.03, set=settings, workers=2, quiet=True)
    for name in ("blocks.py", "my_models.py"):
        (here / name).unlink()
    script = (
        "import sys; sys.modules['study'] = None\n"
        "import mlflow.pyfunc; from sklearn.datasets import load_digits; d = load_digits()\n"
        f"model = mlflow.pyfunc.load_model('{result.model_uri}')\n"
        "print((model.predict(d.images[:, None] / 16) == d.target).mean())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment(), capture_output=True, text=True
    )
    assert float(done.stdout or 0) > 0.9, done.stderr


ROWS = np.random.default_rng(0).normal(size=(150, 4)).astype(np.float32)
LABELS = (ROWS[:, 0] > 0).astype(int)
GAIN = torch.full((4,), 2.0)
BRIEF = {"strength": 1e-3, "lr": 0.1, "confirm": {"replicates": 1}, "workers": 1, "quiet": True}


class Careless(nn.Module):
    """It names the user's rows, keeps its last input, and squeezes."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(ROWS.shape[1], len(set(LABELS)))

    def forward(self, x):
        self.last = x
        return self.layer(x.view(-1, ROWS.shape[1]) * GAIN).squeeze()


def test_rows_that_a_models_code_names_are_not_stored(here):
    result = study.train(data=(ROWS, LABELS), model=Careless, **BRIEF)
    assert (loaded(result).predict(ROWS) == LABELS).mean() > 0.95
    stored = b"".join(p.read_bytes() for p in (here / "mlruns").rglob("*") if p.is_file())
    assert not any(row.tobytes() in stored for row in ROWS)
    assert LABELS.tobytes() not in stored


def test_under_an_own_loss_outputs_become_labels_only_if_they_are_known_to_be_logits():
    class Both(nn.Linear):
        def forward(self, x):
            return super().forward(x).sigmoid(), x

    def on_chances(output, y):
        return nn.functional.binary_cross_entropy(output[0][:, 0], y.float())

    chances = loaded(
        study.train(data=(ROWS, LABELS), model=lambda: Both(4, 1), loss=on_chances, **BRIEF)
    ).predict(ROWS)
    assert 0 < np.median(chances[LABELS == 0]) < 0.1 < 0.9 < np.median(chances[LABELS == 1]) < 1
    result = study.train(
        data=(ROWS, LABELS), model=lambda: nn.Linear(4, 1), loss=nn.BCEWithLogitsLoss(), **BRIEF
    )
    assert (loaded(result).predict(ROWS) == LABELS).mean() > 0.95
