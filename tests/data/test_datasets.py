"""Datasets and DataLoaders are read live, in whatever form their items have."""

import pickle
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

from study.data.replicate import Draw
from study.errors import BadInput
from tests.fits import Bench, rows

RATE = {"lr": 0.05}


def linear():
    return nn.Linear(5, 3)


class Items(Dataset):
    """`noise()` is added to each input."""

    def __init__(self, noise=lambda: 0, count=60, seed=1):
        (self.x, self.y), self.noise = rows(count, seed=seed), noise

    def __len__(self):
        return len(self.y)

    def __getitem__(self, at):
        return self.x[at] + self.noise(), int(self.y[at])


def seen_in_training(seen, own_draws=0):
    class Recording(nn.Linear):
        def forward(self, x):
            if self.training:
                seen.append(x.clone())
                torch.rand(own_draws), np.random.rand(own_draws)
            return super().forward(x)

    return lambda: Recording(5, 3)


def test_a_dataset_gives_the_same_fit_as_its_tensors():
    live, arrays = (Bench(data=data, model=linear) for data in (Items(), rows()))
    assert (live.experiment.training.stacked, arrays.experiment.training.stacked) == (False, True)
    assert_allclose(live.curves("none", RATE), arrays.curves("none", RATE), atol=1e-12)
    assert Bench(data=TensorDataset(*rows()), model=linear).experiment.training.stacked


@pytest.mark.parametrize(
    "noise",
    [
        lambda: torch.rand(5),
        lambda: np.random.rand(),
        lambda: random.random(),
        lambda generator=np.random.default_rng(): generator.random(),  # noqa: B008
    ],
)
def test_augmentation_is_fresh_in_each_epoch_and_paired_across_trials(noise):
    def epochs(own_draws, draw=Draw("confirm")):  # noqa: B008
        bench = Bench(
            {"batch_size": 100}, data=Items(noise), model=seen_in_training(seen := [], own_draws)
        )
        seen.clear()
        bench.fit("none", {"lr": 0.01 + own_draws}, draw=draw)
        return torch.stack(seen)

    first = epochs(0)
    assert len(first) == 3
    assert (first[0] != first[1]).all()
    assert torch.equal(first, epochs(own_draws=1))
    assert (first != epochs(0, Draw("confirm", 1))).all()


def test_clean_validation_rows_give_the_test_rows_too():
    clean = Items(count=40, seed=2)
    bench = Bench(data=Items(random.random), validation=clean, model=linear)
    held = [bench.resources.replicate(bench.experiment, Draw(p)) for p in ("search", "confirm")]
    inputs = torch.stack([x for each in held for x, _ in each.x_held.subset()])
    assert sorted(inputs[:, 0].tolist()) == sorted(clean.x[:, 0].tolist())
    assert [len(each.x) for each in held] == [60, 60]
    assert len(bench.resources.replicate(bench.experiment, Draw("final")).x) == 60
    assert not bench.resources.source.description.cautions


@pytest.mark.parametrize(
    ("noise", "caution"),
    [(random.random, "augmentation on"), (lambda: np.random.default_rng().random(), "no seed")],
)
def test_random_held_out_rows_are_said_to_be_so(noise, caution):
    assert caution in " ".join(
        Bench(data=Items(noise), model=linear).resources.source.description.cautions
    )


def texts(count=50):
    rng = np.random.default_rng(0)
    return [torch.tensor(rng.integers(1, 9, rng.integers(2, 7))) for _ in range(count)]


def padded(parts, value=0):
    return pad_sequence(list(parts), batch_first=True, padding_value=value)


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 4), nn.Linear(4, 2)

    def forward(self, ids, mask):
        pooled = (self.embed(ids) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return SimpleNamespace(logits=self.head(pooled))


class TakesOneMapping(Bag):
    def forward(self, batch):
        return {"logits": super().forward(batch["ids"], batch["mask"]).logits}


FORMS = {
    "tuple": (Bag, lambda ids, y: ((ids, ids > 0), y)),
    "flat tuple": (Bag, lambda ids, y: (ids, ids > 0, y)),
    "mapping": (Bag, lambda ids, y: ({"ids": ids, "mask": ids > 0}, y)),
    "labels": (Bag, lambda ids, y: {"ids": ids, "mask": ids > 0, "row": y, "labels": y}),
    "whole": (TakesOneMapping, lambda ids, y: {"ids": ids, "mask": ids > 0, "labels": y}),
}


def loader_of(form):
    def collate(items):
        return FORMS[form][1](padded(items), torch.stack([item[0] % 2 for item in items]))

    return DataLoader(texts(), batch_size=8, shuffle=True, collate_fn=collate)


def by_hand(bench, factory, loss_of):
    """The validation loss after plain SGD. `loss_of(net, items)` is that of some items."""
    net, train = bench.seeded(factory).train(), list(bench.replicate.x.subset())
    optimizer = torch.optim.SGD(net.parameters(), **RATE)
    for batch in (batch for batches in bench.epochs() for batch in batches):
        optimizer.zero_grad()
        loss_of(net, [train[at] for at in batch]).backward()
        optimizer.step()
    return loss_of(net.eval(), list(bench.replicate.x_held.subset())).item()


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
@pytest.mark.parametrize("form", FORMS)
def test_padded_batches_of_any_form(form, loss):
    def loss_of(net, items):
        ids = padded(items)
        return cross_entropy(net(ids, ids > 0).logits, ids[:, 0] % 2)

    training = {"optimizer": "sgd", "batch_size": None}
    bench = Bench(training, data=loader_of(form), model=FORMS[form][0], loss=loss)
    assert bench.experiment.training.batch_size == 8
    assert bench.curves("none", RATE)[0, -1, 1] == pytest.approx(by_hand(bench, Bag, loss_of))


def test_tokens_are_scored_one_by_one_without_the_ignored():
    def collate(items):
        return padded(item[:-1] for item in items), padded((item[1:] for item in items), -100)

    def loss_of(net, items):
        x, y = collate(items)
        return cross_entropy(net(x).mT, y)

    def factory():
        return nn.Embedding(9, 9)

    data = DataLoader(texts(400), batch_size=8, collate_fn=collate)
    bench = Bench({"optimizer": "sgd", "epochs": 1}, data=data, model=factory)
    assert bench.curves("none", RATE)[0, -1, 1] == pytest.approx(by_hand(bench, factory, loss_of))


def test_pixels_have_their_classes_second():
    x = torch.randn(30, 2, 4, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    factory = lambda: nn.Conv2d(2, 3, 1)  # noqa: E731
    bench = Bench({"optimizer": "sgd"}, data=(x, (x > 0).sum(1)), model=factory)
    expected = bench.in_plain_torch(factory, lambda g: torch.optim.SGD(g, **RATE), cross_entropy)
    assert_allclose(bench.curves("none", RATE, RATE)[0], expected, atol=1e-9)


def test_labels_of_text_and_lists_of_numbers():
    x, y = rows()
    items = [
        {"input": a.tolist(), "note": "left out", "label": "abc"[b]}
        for a, b in zip(x, y, strict=True)
    ]
    expected = Bench(data=(x, y), model=linear).curves("none", RATE)
    assert_allclose(Bench(data=items, model=linear).curves("none", RATE), expected, atol=1e-12)


def test_loaders_that_sample_one_dataset_keep_to_their_own_rows():
    items = Items()
    train, held = (
        DataLoader(items, 4, sampler=SubsetRandomSampler(part))
        for part in (range(40), range(40, 60))
    )
    bench = Bench(data=train, validation=held, model=linear)
    assert torch.equal(torch.stack([x for x, _ in bench.replicate.x.subset()]), items.x[:40])


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return (self.items[at] for at in range(len(self.items)))


def test_a_stream_and_a_dataset_for_a_built_in_model_are_read_once():
    expected = Bench(data=rows(), model="mlp").curves("none", RATE)
    for data in (Stream(Items()), DataLoader(Items(), 8)):
        assert_allclose(Bench(data=data, model="mlp").curves("none", RATE), expected)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"data": Items(random.random), "model": "mlp"}, "would freeze"),
        ({"data": Items(random.random), "set": {"data.live": False}}, "would freeze"),
        ({"data": Stream(Items(random.random))}, "would freeze"),
        ({"data": DataLoader(Items(), 4, sampler=WeightedRandomSampler([1] * 60, 60))}, "ignore"),
        ({"data": [(ids, len(ids) % 2) for ids in texts()]}, "collate_fn"),
        ({"data": [torch.zeros(5)] * 20}, "must be a pair"),
        ({"data": Items(lambda: open("absent.png"))}, r"(?s)FileNotFoundError.*in your code"),  # noqa: SIM115, PTH123
        ({"data": lambda: {"train": Items(), "val": Items()}}, "a part called 'val'"),
        (
            {
                "data": (ids := torch.arange(200).view(20, 10) % 9, ids),
                "model": lambda: nn.Embedding(9, 9),
            },
            "copy",
        ),
    ],
)
def test_data_that_cannot_be_studied_as_meant_is_refused(keywords, message):
    with pytest.raises(BadInput, match=message):
        Bench(**{"model": linear} | keywords)


def test_a_mapped_file_goes_to_workers_by_its_name(tmp_path):
    items = Items(count=20_000)
    np.save(tmp_path / "x.npy", np.vstack([np.zeros((3, 5)), items.x]))
    items.x = np.load(tmp_path / "x.npy", mmap_mode="r")[3:]
    rows_sent = pickle.dumps(Bench(data=items, model=linear).resources.source.datasets)
    assert len(rows_sent) < items.x.nbytes / 2
    assert np.array_equal(pickle.loads(rows_sent).parts[0].dataset.x, items.x)
