"""A module is saved whole, loads anywhere, and is left as it was."""

import copy
import pickle
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize

import study
from study.usercode.code import UserCode
from study.usercode.export import exported

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")

X = torch.randn(8, 4, generator=torch.Generator().manual_seed(0))


class Symmetric(nn.Module):
    def forward(self, weight):
        return weight.triu() + weight.triu(1).mT


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = parametrizations.weight_norm(nn.GRU(4, 4), "weight_hh_l0")

    def forward(self, x):
        return self.cell(x)[0]


def parametrized():
    wrappers = [
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        parametrizations.orthogonal,
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        lambda layer: parametrize.register_parametrization(layer, "weight", Symmetric()),
    ]
    return nn.Sequential(*(wrap(nn.Linear(4, 4)) for wrap in wrappers), Recurrent())


def test_parametrized_layers_load_without_regstudy_and_predict_alike(tmp_path):
    module = parametrized()
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(3):
        module(X).square().mean().backward()
        optimizer.step()
    (tmp_path / "saved").write_bytes(exported(module, (X,)))
    torch.save((X, module.eval()(X).detach()), tmp_path / "expected")
    script = (
        "import sys; sys.modules['study'] = sys.modules['tests'] = None\n"
        "import pickle, torch; x, y = torch.load('expected')\n"
        "torch.testing.assert_close(pickle.load(open('saved', 'rb'))(x), y)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_parametrized_backbone_reaches_a_worker_and_still_trains():
    backbone = parametrizations.weight_norm(nn.Linear(4, 4))
    code = pickle.loads(pickle.dumps(UserCode({"f": lambda: copy.deepcopy(backbone)})))
    module = code.functions["f"]()
    module(X).sum().backward()
    assert [name for name, p in module.named_parameters() if p.grad is not None] == [
        name for name, _ in backbone.named_parameters()
    ]
    assert torch.equal(pickle.loads(exported(module, (X,)))(X), backbone(X))


def test_the_module_its_class_and_the_random_state_are_left_as_they_were():
    rows = X.clone()

    class Restless(nn.Linear):
        def __init__(self):
            super().__init__(4, 4)
            self.norm, self.seen, self.total = nn.BatchNorm1d(4), [], rows.sum()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls += 1
            self.seen.append(len(x))
            self.weight.data = self.weight.data.clamp(-0.1, 0.1)
            return self.norm(super().forward(x)) + 0 * torch.rand(())

    module = Restless()
    module.norm.eval()
    before, random = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    saved = exported(module, (X,))
    assert torch.equal(torch.get_rng_state(), random)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert (module.training, module.norm.training, module.seen) == (True, False, [])
    assert not pickle.loads(saved).training
    assert Restless().total == X.sum()


def test_a_lazy_module_stays_lazy():
    module = nn.LazyLinear(2)
    assert pickle.loads(exported(module, (X,)))(X).shape == (8, 2)
    assert module.has_uninitialized_params()


@pytest.mark.parametrize("as_batch", [lambda **parts: tuple(parts.values()), dict])
def test_tuples_and_mappings_in_and_logits_out(as_batch):
    rows = X.clone()

    class Padded(nn.Linear):
        def forward(self, x, lengths):
            assert lengths.all() and rows.shape[1] == 4
            self.last = x
            return SimpleNamespace(logits=super().forward(x) / lengths[:, None])

    module, lengths = Padded(4, 2), torch.arange(1, 9)
    saved = exported(module, as_batch(x=X, lengths=lengths))
    assert torch.equal(pickle.loads(saved)(X, lengths).logits, module(X, lengths).logits)
    assert X[0].numpy().tobytes() not in saved


def test_neither_a_view_nor_a_file_of_the_users_takes_the_rest_along(tmp_path, monkeypatch):
    (tmp_path / "my_rows.py").write_text(
        "import torch\nTOKEN = 'hunter2'\nROWS = torch.arange(40.0).view(10, 4) + 0.37\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import my_rows

    class Centred(nn.Linear):
        def forward(self, x):
            return super().forward(x.view(-1, my_rows.ROWS.shape[1]) - self.first)

    module = Centred(4, 1)
    module.first = my_rows.ROWS[0]
    saved = exported(module, (X,))
    assert torch.equal(pickle.loads(saved)(X), module(X))
    assert my_rows.ROWS[5].numpy().tobytes() not in saved
    assert b"hunter2" not in saved and my_rows.TOKEN == "hunter2"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_saved_module_is_on_the_cpu(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("There is no GPU")
    module = parametrized().to(device)
    module.device = torch.device("cuda")
    loaded = pickle.loads(exported(module, (X.to(device),)))
    assert loaded.device.type == "cpu"
    assert {p.device.type for p in module.parameters()} == {device}
    torch.testing.assert_close(loaded(X), module.eval()(X.to(device)).cpu(), atol=1e-3, rtol=0)


def test_what_cannot_be_saved_is_named():
    module = nn.Linear(4, 1)
    module.lock = threading.Lock()
    with pytest.raises(study.StudyError, match=r"cannot be saved.*lock"):
        exported(module, (X,))
    assert module.training


def test_a_closure_may_name_a_variable_that_was_never_assigned():
    def factory(scaled):
        if scaled:
            scale = 2

        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(x * scale if scaled else x)

        return lambda: Net(4, 1)

    code, other = (UserCode({"model.factory": factory(scaled)}) for scaled in (False, True))
    assert code.matches(code.digest) and not code.matches(other.digest)
    module = factory(scaled=False)()
    assert torch.equal(pickle.loads(exported(module, (X,)))(X), module(X))
