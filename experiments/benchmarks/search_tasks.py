"""Small networks that gain from weight decay, as a user would give them to `study.run`.

The search was tuned on those in `TUNED_ON` alone.
"""

import copy
from collections.abc import Callable
from functools import cache
from itertools import islice

import torch
from sklearn.datasets import load_digits
from torch import nn

Rows = tuple[torch.Tensor, torch.Tensor]
FINE_TUNING = {"ranges": {"lr": (3e-4, 0.1), "lambda": (0.003, 30)}}  # for such small networks


def _study(draw: Callable[[int], Rows], rows: int, model: Callable, **training: object) -> dict:
    parts = {"data": draw(rows), "validation": draw(500), "test": draw(10)}
    return {**parts, "model": model, "training": training}


def _dense(inputs: int, width: int, outputs: int, bias: bool = True) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width, bias), nn.ReLU(), nn.Linear(width, outputs, bias))


def regression() -> dict:
    """Three of 30 features matter."""

    def draw(count: int) -> Rows:
        x = torch.randn(count, 30)
        return x, x[:, 0].abs() + (2 * x[:, 1]).tanh() + x[:, 2] / 2 + 0.3 * torch.randn(count)

    return _study(draw, 192, lambda: _dense(30, 64, 1), epochs=40, batch_size=32)


def classes() -> dict:
    """Four quadrants of a hidden plane among 24 features. The rate falls along a cosine."""
    plane = torch.linalg.qr(torch.randn(24, 2)).Q

    def draw(count: int) -> Rows:
        x = torch.randn(count, 24)
        a, b = (x @ plane + 0.1 * torch.randn(count, 2)).T
        return x, (a * b > 0).long() + 2 * (a.abs() + b.abs() > 1.5)

    return _study(draw, 320, lambda: _dense(24, 64, 4), epochs=30, batch_size=32, schedule="cosine")


def convolutional() -> dict:
    """One of three short shapes stands somewhere in a noisy signal."""
    shapes = torch.randn(3, 5).sign()

    def draw(count: int) -> Rows:
        x, y = 0.6 * torch.randn(count, 24), torch.randint(3, (count,))
        places = torch.randint(20, (count, 1)) + torch.arange(5)
        return x.scatter_add(1, places, shapes[y])[:, None], y

    def model() -> nn.Module:
        layers = nn.Conv1d(1, 12, 5), nn.ReLU(), nn.Flatten(), nn.Linear(12 * 20, 3)
        return nn.Sequential(*layers)

    return _study(draw, 256, model, epochs=25, batch_size=64)


def momentum() -> dict:
    """Two kinks among 20 features, learned by SGD with momentum."""

    def draw(count: int) -> Rows:
        x = torch.randn(count, 20)
        return x, (x[:, 0] + x[:, 1]).abs() - x[:, 2].relu() + 0.4 * torch.randn(count)

    training = {"optimizer": "sgd", "momentum": 0.9, "epochs": 40, "schedule": "cosine"}
    return _study(draw, 160, lambda: _dense(20, 48, 1), **training)


def fine_tuning() -> dict:
    """A network that learned twelve functions of 24 features goes on to learn four classes."""
    net, x = _dense(24, 64, 12), torch.randn(4_000, 24)
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for batch in torch.randint(len(x), (400, 128)):
        optimizer.zero_grad()
        nn.functional.mse_loss(net(x[batch]), (x[batch, ::2] + x[batch, 1::2]).abs()).backward()
        optimizer.step()

    def draw(count: int) -> Rows:
        x = torch.randn(count, 24)
        return x, (x[:, 0] * x[:, 1] > 0).long() + 2 * (x[:, 2].abs() > 0.7)

    def model() -> nn.Module:
        return nn.Sequential(copy.deepcopy(net[:2]), nn.Linear(64, 4))

    training = {"epochs": 30, "schedule": "cosine", "stacked": True}
    return _study(draw, 256, model, **training) | {"search": FINE_TUNING}


def grokking() -> dict:
    """(a + b) mod 17. Decay wins only long after the training pairs are fitted."""
    pairs = torch.cartesian_prod(torch.arange(17), torch.arange(17))[torch.randperm(17 * 17)]
    x, y = nn.functional.one_hot(pairs).flatten(1).float(), pairs.sum(1) % 17
    held = x[232:], y[232:]
    return {
        "data": (x[:232], y[:232]),
        "validation": held,
        "test": held,
        "model": lambda: _dense(34, 96, 17, bias=False),
        "training": {"epochs": 100, "batch_size": 29, "betas": (0.9, 0.98)},
    }


def parity() -> dict:
    """The parity of three bits among 16."""

    def draw(count: int) -> Rows:
        x = torch.randn(count, 16).sign()
        return x, (x[:, :3].prod(1) > 0).long()

    return _study(draw, 192, lambda: _dense(16, 48, 2), epochs=40)


def deep() -> dict:
    """A smooth function of four features among 16, by three layers with warm-up."""

    def draw(count: int) -> Rows:
        x = torch.randn(count, 16)
        return x, x[:, 0] * x[:, 1].tanh() + x[:, 2].sin() + x[:, 3] / 2 + 0.4 * torch.randn(count)

    def model() -> nn.Module:
        return nn.Sequential(nn.Linear(16, 32), nn.GELU(), _dense(32, 32, 1))

    return _study(draw, 256, model, epochs=25, schedule="cosine", warmup_epochs=2)


def _digits(noise: float) -> Rows:
    """scikit-learn's 1,797 images of 8 × 8 pixels, shuffled, with noise added."""
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(labels))
    return (images.float() / 8 - 1 + noise * torch.randn(images.shape))[order], labels[order]


def _drawing_from(x: torch.Tensor, y: torch.Tensor) -> Callable[[int], Rows]:
    unused = iter(range(len(y)))

    def draw(count: int) -> Rows:
        rows = [*islice(unused, count)]
        return x[rows], y[rows]

    return draw


def digits() -> dict:
    """A convolutional network reads very noisy digits."""
    x, y = _digits(1.0)

    def model() -> nn.Module:
        layers = nn.Conv2d(1, 12, 4, stride=2), nn.ReLU(), nn.Flatten(), nn.Linear(12 * 9, 10)
        return nn.Sequential(*layers)

    draw = _drawing_from(x.view(-1, 1, 8, 8), y)
    return _study(draw, 256, model, epochs=40, schedule="cosine", stacked=True)


def patches() -> dict:
    """One of three small patterns stands somewhere in a noisy image."""
    shapes = torch.randn(3, 3, 3).sign()

    def draw(count: int) -> Rows:
        x, y = 0.6 * torch.randn(count, 1, 7, 7), torch.randint(3, (count,))
        for at, (top, left) in enumerate(torch.randint(5, (count, 2)).tolist()):
            x[at, 0, top : top + 3, left : left + 3] += shapes[y[at]]
        return x, y

    def model() -> nn.Module:
        return nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 25, 3))

    return _study(draw, 384, model, epochs=25, batch_size=64, schedule="cosine", stacked=True)


def transfer() -> dict:
    """A network that learned the digits 0 to 4 goes on to learn 5 to 9, in more noise."""
    (x, y), net = _digits(0.3), _dense(64, 48, 5)
    known, optimizer = y < 5, torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x[known]), y[known]).backward()
        optimizer.step()
    new = x[~known] + 0.7 * torch.randn(x[~known].shape), y[~known] - 5

    def model() -> nn.Module:
        return nn.Sequential(copy.deepcopy(net[:2]), nn.Linear(48, 5))

    training = {"epochs": 25, "schedule": "cosine", "stacked": True}
    return _study(_drawing_from(*new), 160, model, **training) | {"search": FINE_TUNING}


def large_start() -> dict:
    """The weights start far too large. Decay wins only once it has worn them down."""
    teacher = nn.Sequential(nn.Linear(10, 3), nn.Tanh(), nn.Linear(3, 1)).requires_grad_(False)

    def draw(count: int) -> Rows:
        y = teacher(3 * (x := torch.randn(count, 10)))[:, 0]
        return x, y + 0.03 * torch.randn(count)

    def model() -> nn.Module:
        net = nn.Sequential(nn.Linear(10, 64), nn.Tanh(), nn.Linear(64, 1))
        nn.init.normal_(net[0].weight, std=2)
        return net

    return _study(draw, 128, model, epochs=80, batch_size=32)


def rings() -> dict:
    """Three classes in rings among 12 features, learned by SGD at a constant rate."""

    def draw(count: int) -> Rows:
        x = torch.randn(count, 12)
        radius = x[:, :2].norm(dim=1) + 0.1 * torch.randn(count)
        return x, torch.bucketize(radius, torch.tensor([0.9, 1.5]))

    training = {"optimizer": "sgd", "momentum": 0.9, "epochs": 40, "batch_size": 32}
    return _study(draw, 256, lambda: _dense(12, 48, 3), **training)


def pulses() -> dict:
    """A convolution over three channels tells which of them holds a short oscillation."""

    def draw(count: int) -> Rows:
        x, y = 0.8 * torch.randn(count, 3, 16), torch.randint(3, (count,))
        places = torch.randint(13, (count, 1)) + torch.arange(4)
        x[torch.arange(count)[:, None], y[:, None], places] += torch.tensor([1.5, -1.5, 1.5, -1.5])
        return x, y

    def model() -> nn.Module:
        return nn.Sequential(nn.Conv1d(3, 12, 4), nn.ReLU(), nn.Flatten(), nn.Linear(12 * 13, 3))

    return _study(draw, 256, model, epochs=30, batch_size=64, stacked=True, schedule="cosine")


def new_target() -> dict:
    """A network that learned 16 functions of 32 features learns a rule on two other directions."""
    mix, net, x = torch.randn(32, 16) / 32**0.5, _dense(32, 64, 16), torch.randn(4_000, 32)
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for batch in torch.randint(len(x), (400, 128)):
        optimizer.zero_grad()
        nn.functional.mse_loss(net(x[batch]), (x[batch] @ mix).abs()).backward()
        optimizer.step()

    def draw(count: int) -> Rows:
        x = torch.randn(count, 32)
        return x, (x[:, :2].abs() + 0.2 * torch.randn(count, 2)).argmax(1)

    def model() -> nn.Module:
        return nn.Sequential(copy.deepcopy(net[:2]), nn.Linear(64, 2))

    training = {"epochs": 30, "schedule": "cosine", "stacked": True}
    return _study(draw, 256, model, **training) | {"search": FINE_TUNING}


def products() -> dict:
    """(a × b) mod 19, without 0. As in `grokking`, decay wins only late."""
    pairs = torch.cartesian_prod(torch.arange(18), torch.arange(18))[torch.randperm(18 * 18)]
    x, y = nn.functional.one_hot(pairs).flatten(1).float(), (pairs + 1).prod(1) % 19 - 1
    held = x[270:], y[270:]
    return {
        "data": (x[:270], y[:270]),
        "validation": held,
        "test": held,
        "model": lambda: _dense(36, 80, 18),
        "training": {"epochs": 150, "batch_size": 54},
    }


def votes() -> dict:
    """Which of four pairs of features has the largest product, among 20 features."""

    def draw(count: int) -> Rows:
        x = torch.randn(count, 20)
        return x, (x[:, :4] * x[:, 4:8]).argmax(1)

    return _study(draw, 400, lambda: _dense(20, 64, 4), epochs=20, batch_size=40, warmup_epochs=1)


def echoes() -> dict:
    """A convolutional network tells whether a spike is followed by a spike, a dip or neither."""

    def draw(count: int) -> Rows:
        x, y = 0.5 * torch.randn(count, 20), torch.randint(3, (count,))
        places = torch.randint(18, (count, 1)) + torch.tensor([0, 2])
        spikes = 2 * torch.stack([torch.ones(count), y - 1], 1)
        return x.scatter_add(1, places, spikes)[:, None], y

    def model() -> nn.Module:
        return nn.Sequential(nn.Conv1d(1, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 18, 3))

    return _study(draw, 256, model, epochs=40, batch_size=64, schedule="cosine", stacked=True)


def odd_digits() -> dict:
    """A network that learned to remove noise from digits goes on to tell odd ones from even."""
    (x, y), net = _digits(0), _dense(64, 48, 64)
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for batch in torch.randint(1_000, len(x), (300, 128)):
        optimizer.zero_grad()
        nn.functional.mse_loss(net(x[batch] + 0.5 * torch.randn(128, 64)), x[batch]).backward()
        optimizer.step()

    def model() -> nn.Module:
        return nn.Sequential(copy.deepcopy(net[:2]), nn.Linear(48, 2))

    draw = _drawing_from(x + 0.6 * torch.randn(x.shape), y % 2)
    training = {"epochs": 30, "schedule": "cosine", "stacked": True}
    return _study(draw, 320, model, **training) | {"search": FINE_TUNING}


def differences() -> dict:
    """(a − b) mod 16. As in `grokking`, decay wins only late."""
    pairs = torch.cartesian_prod(torch.arange(16), torch.arange(16))[torch.randperm(16 * 16)]
    x, y = nn.functional.one_hot(pairs).flatten(1).float(), (pairs[:, 0] - pairs[:, 1]) % 16
    held = x[208:], y[208:]
    return {
        "data": (x[:208], y[:208]),
        "validation": held,
        "test": held,
        "model": lambda: _dense(32, 64, 16),
        "training": {"epochs": 200, "batch_size": 52},
    }


def largest() -> dict:
    """The largest of three features among 24, by many small steps."""

    def draw(count: int) -> Rows:
        x = torch.randn(count, 24)
        return x, x[:, :3].amax(1) + 0.25 * torch.randn(count)

    return _study(draw, 256, lambda: _dense(24, 48, 1), epochs=40, batch_size=8, schedule="cosine")


HELD_OUT = echoes, odd_digits, differences, largest
TUNED_ON = (
    *(regression, classes, convolutional, momentum, fine_tuning, grokking, parity, deep),
    *(digits, patches, transfer, large_start, rings, pulses, new_target, products, votes),
)
TASKS = {task.__name__: task for task in (*HELD_OUT, *TUNED_ON)}


@cache
def keywords(name: str) -> dict:
    torch.manual_seed(0)
    return TASKS[name]()
