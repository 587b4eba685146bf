"""Settings that are laid out in advance: quasi-random sequences and grids."""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy.stats import qmc

from study.regularizers.base import Axis, Setting
from study.search.ranges import Space

_DISCRETE_POINTS = 2**12


def free(space: Space) -> Space:
    return {name: axis for name, axis in space.items() if axis.low < axis.high}


def values(axis: Axis, shares: np.ndarray) -> np.ndarray:
    """Maps shares in [0, 1] to values on the axis.

    Each value of a stepped axis gets an equal share.
    """
    margin = (axis.step or 0) / 2
    low, high = axis.low - margin, axis.high + margin
    found = low * (high / low) ** shares if axis.log else low + (high - low) * shares
    if axis.step:
        found = (axis.low + axis.step * np.round((found - axis.low) / axis.step)).round(12)
    return np.asarray(found).clip(axis.low, axis.high)


def placed(space: Space, shares: np.ndarray) -> list[Setting]:
    """The distinct settings at these positions, in order.

    `shares` is [setting, free axis], with values in [0, 1].
    """
    columns = {name: np.full(len(shares), float(axis.low)) for name, axis in space.items()}
    for (name, axis), column in zip(free(space).items(), shares.T, strict=True):
        columns[name] = values(axis, column)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(space, row, strict=True)) for row in dict.fromkeys(rows)] or [{}]


def quasi_random(space: Space, count: int, seed: int) -> list[Setting]:
    """Settings from a Sobol sequence, so a longer list starts with the shorter one.

    With a single axis, the sequence is a grid whose spacing keeps halving.
    """
    axes = free(space).values()
    if not axes:
        return placed(space, np.empty((1, 0)))
    points = _DISCRETE_POINTS if all(axis.step for axis in axes) else count
    sobol = qmc.Sobol(len(axes), scramble=len(axes) > 1, rng=seed)
    return placed(space, sobol.random_base2((points - 1).bit_length()))[:count]


def random_settings(space: Space, count: int, seed: int) -> list[Setting]:
    shares = np.random.default_rng(seed).random((count, 1, len(free(space))))
    return [placed(space, row)[0] for row in shares]


def grid(space: Space, count: int) -> list[Setting]:
    """The smallest full grid, equally fine on each axis, that has at least `count` points."""
    dimensions = len(free(space))
    side = max(2, int(np.ceil(count ** (1 / max(dimensions, 1)) - 1e-9)))
    return placed(
        space, np.array(list(itertools.product(np.linspace(0, 1, side), repeat=dimensions)))
    )


def opening(
    space: Space, count: int, seed: int, rate_exponent: float, decay: tuple[str, int] | None
) -> list[Setting]:
    """A regularized arm's first trials: three in four are likely settings, the rest anywhere.

    A regularized fit does best when it converges, so likely settings have high learning rates. The
    rate's position in its range is raised to `rate_exponent`, which favours high rates if it is
    below 1.

    `decay` has the name of a weight decay's strength, and the number of steps. Decay acts through
    learning rate × λ × steps, so two likely settings in three have that product between 1 and 100.
    The third draws λ from its whole range, in case the data needs little decay.
    """
    axes, anywhere = list(free(space)), iter(quasi_random(space, count, seed))
    if "lr" not in axes:
        return list(anywhere)
    shares = qmc.Sobol(len(axes), rng=seed + 1).random_base2((count - 1).bit_length())
    shares[:, axes.index("lr")] **= rate_exponent
    likely = placed(space, shares)
    if decay is not None and decay[0] in axes:
        name, steps = decay
        for number, share in enumerate(shares[:, axes.index(name)].tolist()):
            setting = likely[number]
            strength = 100**share / (setting["lr"] * steps)
            if number % 3 and space[name].low <= strength <= space[name].high:
                setting[name] = strength
    guesses = iter(likely)
    return [next(guesses if number % 4 else anywhere) for number in range(count)]


def around(space: Space, centre: Setting, trials: int) -> Space:
    """A box around one setting.

    It spans a quarter of each axis after 16 trials, and shrinks as 1/√trials.
    """
    reach = min(0.5, 0.52 / math.sqrt(trials))

    def narrowed(axis: Axis, value: float) -> Axis:
        if axis.low == axis.high or axis.step not in (None, 1):
            return axis
        if axis.log:
            low, high = (value * (axis.high / axis.low) ** side for side in (-reach, reach))
        else:
            low, high = (value + (axis.high - axis.low) * side for side in (-reach, reach))
        if axis.step:
            low, high = math.floor(low), math.ceil(high)
        return replace(axis, low=max(low, axis.low), high=min(high, axis.high))

    return {name: narrowed(axis, centre[name]) for name, axis in space.items()}
