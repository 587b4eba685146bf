"""The loops in the docs, and miniatures of the shipped examples, each against plain torch."""

import copy
import pickle
import re
from functools import partial

import lightning
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from transformers import BertConfig, BertForSequenceClassification, GPT2Config, GPT2LMHeadModel

import study
from experiments.examples import characters, fashion
from study import seeds
from study.data.replicate import Draw
from tests.data.test_datasets import RATE, by_hand, padded, texts
from tests.fits import Bench, rows
from tests.studies import ROOT, unstored

pytestmark = pytest.mark.filterwarnings("ignore")
SMALL = {"search.trials": 2, "search.round_size": 2, "confirm.replicates": 2, "training.epochs": 2}
BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "loops.md").read_text("utf-8"), re.S)


def net(drop=0.0):
    return nn.Sequential(nn.Linear(5, 8), nn.Dropout(drop), nn.Linear(8, 3))


class LitNet(lightning.LightningModule):
    def __init__(self, lr, weight_decay):
        super().__init__()
        self.net, self.options = net(), {"lr": lr, "weight_decay": weight_decay}

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch):
        return cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), **self.options)


def dataset(seed):
    x, y = rows(seed=seed)
    return TensorDataset(x.float(), y)


def test_the_plain_loop_of_the_docs(monkeypatch):
    monkeypatch.setattr(
        study,
        "run",
        lambda **given: unstored(
            None, SMALL, **given | {"training": given["training"] | {"epochs": 2}}
        ),
    )
    exec(BLOCKS[0], scope := {"Net": net, "train_set": dataset(1), "validation_set": dataset(2)})
    arms = scope["result"].main.arms
    assert list(arms) == ["none", "l2", "drop", "l2+drop"]
    assert set(arms["l2+drop"].score.params) == {"lambda", "drop", "lr"}


def test_the_lightning_loop_of_the_docs_trains_as_plain_torch():
    exec(BLOCKS[1], scope := {"LitNet": LitNet, "DataLoader": DataLoader})
    bench = Bench({"loop": scope["lightning_loop"]}, data=dataset(1))
    curve = bench.curves("l2", {"lambda": 0.3, "lr": 0.2})[0, :, 1]
    model = bench.seeded(net).float()
    train, held = (
        next(iter(DataLoader(x.subset(), 64))) for x in (bench.replicate.x, bench.replicate.x_held)
    )
    optimizer, expected = torch.optim.SGD(model.parameters(), 0.2, weight_decay=0.3), []
    for _ in curve:  # the rows fit in one batch
        optimizer.zero_grad()
        cross_entropy(model(train[0]), train[1]).backward()
        optimizer.step()
        expected.append(cross_entropy(model(held[0]), held[1]).item())
    assert curve == pytest.approx(expected, rel=1e-5)
    assert (
        bench.fit("l2", {"lambda": 0.3, "lr": 0.2}, draw=Draw("final"), wanted="model")
        .fitted[0, 0]
        .module
    )


def bert():
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_attention_heads": 2}
    return BertForSequenceClassification(BertConfig(vocab_size=9, num_hidden_layers=2, **sizes))


def classified(items):
    ids = padded(items)
    return {"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": ids[:, 0] % 2}


def test_the_trainer_of_the_docs_reports_the_model_that_it_trains():
    exec(BLOCKS[2], scope := {"load_model": bert})
    data = DataLoader(texts(), batch_size=8, collate_fn=classified)
    bench = Bench({"loop": scope["trainer_loop"]}, data=data, test=data)
    setting = {"lambda": 0.1, "lr": 0.02}
    scored, final = (
        bench.fit("l2", setting, draw=Draw(p), wanted="model") for p in ("confirm", "final")
    )
    module = pickle.loads(final.fitted[0, 0].module)
    assert final.final[0, 0, 0] == pytest.approx(
        module(**classified(texts())).loss.item(), rel=1e-5
    )
    assert len(set(scored.curves[0, 0, :, 1])) == 3
    assert scored.final[0, 0, 0] != final.final[0, 0, 0]  # their seeds differ


def test_fine_tuning_with_padded_batches():
    pretrained = bert()
    data = DataLoader(texts(), batch_size=8, collate_fn=classified)
    factory = partial(copy.deepcopy, pretrained)
    bench = Bench({"optimizer": "sgd"}, data=data, model=lambda: factory())
    expected = by_hand(bench, factory, lambda net, items: net(**classified(items)).loss)
    assert bench.experiment.model.pretrained
    assert bench.curves("none", RATE)[0, -1, 1] == pytest.approx(expected)


def test_a_causal_model_is_scored_on_the_next_token():
    def collate(items):
        return {"input_ids": padded(items), "labels": padded(items, -100)}

    def factory():
        return GPT2LMHeadModel(GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=2))

    bench = Bench(
        {"optimizer": "sgd"}, data=DataLoader(texts(), 8, collate_fn=collate), model=factory
    )
    expected = by_hand(bench, factory, lambda net, items: net(**collate(items)).loss)
    assert bench.curves("none", RATE)[0, -1, 1] == pytest.approx(expected, rel=1e-5)


def test_the_character_transformer():
    pieces = torch.randint(
        20, (30, characters.LENGTH + 1), generator=torch.Generator().manual_seed(0)
    )
    data = TensorDataset(pieces[:, :-1], pieces[:, 1:])
    own = {"drop": {"range": [0.1, 0.4]}}
    bench = Bench({"epochs": 2}, data=data, model=characters.Transformer, regularizers=own)
    expected = bench.in_plain_torch(
        partial(characters.Transformer, 0.2),
        partial(torch.optim.AdamW, lr=0.01),
        lambda output, y: cross_entropy(output.mT, y),
    )
    assert bench.curves("drop", {"drop": 0.2, "lr": 0.01})[0, :, :2] == pytest.approx(
        expected[:, :2]
    )


def test_the_convolutional_network_with_crops_and_flips():
    images = torch.randint(256, (60, 1, 28, 28), generator=torch.Generator().manual_seed(0))
    train, clean = (fashion.Images(images, torch.arange(60) % 10, each) for each in (True, False))
    training = {"optimizer": fashion.nesterov, "schedule": fashion.one_cycle, "batch_size": 20}
    bench = Bench(training, data=train, validation=clean, test=clean, model=fashion.network)
    model = bench.seeded(fashion.network)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, nesterov=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, 9)
    for epoch, batches in enumerate(bench.epochs(), 1):
        stream = seeds.stream(seeds.derived(bench.replicate.seed, "augmentation", epoch), "batches")
        for batch, seed in zip(batches, stream.integers(2**32, size=3).tolist(), strict=True):
            torch.manual_seed(seed)
            x, y = torch.utils.data.default_collate([train[at] for at in batch])
            optimizer.zero_grad()
            cross_entropy(model(x.double()), y).backward()
            optimizer.step()
            schedule.step()
    expected = cross_entropy(model.eval()((images / 255).double()), clean.labels).item()
    assert bench.curves("none", {"lr": 0.01})[0, -1, 1] == pytest.approx(expected)
