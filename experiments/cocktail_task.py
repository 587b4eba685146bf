"""The data of the `cocktail` experiment: which of six short shapes is hidden in a noisy signal?"""

import numpy as np

LENGTH, WIDTH, CLASSES, NOISE = 32, 8, 6, 0.5
ROWS = {"train": 1000, "validation": 1500, "test": 4000}


def signals() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The shape may lie anywhere, so a dense network has to learn each position by itself."""
    random = np.random.default_rng(0)
    shapes = np.pad(random.standard_normal((CLASSES, WIDTH)), ((0, 0), (0, LENGTH - WIDTH)))

    def part(rows: int) -> tuple[np.ndarray, np.ndarray]:
        y, shifts = random.integers(CLASSES, size=rows), random.integers(LENGTH, size=(rows, 1))
        x = shapes[y[:, None], (np.arange(LENGTH) - shifts) % LENGTH]
        return x + NOISE * random.standard_normal(x.shape), y

    return {name: part(rows) for name, rows in ROWS.items()}
