"""The sampler for the user's own networks, and the trainings that it saves."""

import numpy as np
import pytest
import torch
from torch import nn

from study.records import Trial
from study.search import guesses, rounds
from tests.fits import Bench, rows

EPOCHS, BATCHES = 12, 6  # of 8 rows each


class Counted(nn.Sequential):
    steps = 0

    def __init__(self):
        super().__init__(nn.Linear(5, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 3))

    def forward(self, x):
        type(self).steps += self.training
        return super().forward(x)


def bench(arms, loop=None, training=None, **more):
    given = {"data": rows(48), "validation": rows(40, seed=2), "test": rows(10, seed=3)}
    training = (
        {"epochs": EPOCHS} | ({"loop": loop} if loop else {"stacked": False}) | (training or {})
    )
    return Bench(training, arms=arms, **given, **more, **({} if loop else {"model": Counted}))


def searched(own, stored=None):
    searches = [
        rounds.Search(arm, stored=(stored or {}).get(n, ())) for n, arm in own.plan.arms.items()
    ]
    kept = {name: [] for name in own.plan.arms}
    rounds.link(searches)
    rounds.run(own.engine, searches, lambda search, done, _: kept[search.arm.name].append(done))
    return {search.arm.name: search for search in searches}, kept


def assert_as_if_alone(own, arm, settings):
    together = own.fit(arm, *settings)
    for at, setting in enumerate(settings):
        alone = own.fit(arm, setting)
        np.testing.assert_array_equal(together.curves[at], alone.curves[0])
        np.testing.assert_array_equal(together.final[at], alone.final[0])
    assert len(np.unique(together.final[:, 0, 1])) == len(settings)


@pytest.mark.parametrize(
    ("arm", "name", "values", "epochs"),
    [("ema", "half_life", (0, 3, 0.1, 1), EPOCHS), ("early_stopping", "stop_epoch", (2, 7, 5), 7)],
)
def test_one_training_scores_several_strengths_as_separate_ones_would(arm, name, values, epochs):
    own, settings = bench(arm), [{name: value, "lr": 0.02} for value in values]
    Counted.steps = 0
    own.fit(arm, *settings)
    assert Counted.steps == epochs * BATCHES
    assert_as_if_alone(own, arm, settings)


@pytest.mark.parametrize("reads_stop", [False, True])
def test_a_loop_shares_a_training_unless_it_reads_the_last_epoch(reads_stop):
    def loop(fit):
        net, rate = Counted().double(), fit.setting["lr"]
        rate /= fit.setting["stop_epoch"] if reads_stop else 1
        optimizer = torch.optim.SGD(net.parameters(), rate)
        for _ in range(fit.epochs):
            for x, y in torch.utils.data.DataLoader(fit.data, 8):
                optimizer.zero_grad()
                nn.functional.cross_entropy(net(x), y).backward()
                optimizer.step()
            fit.report(net)

    own = bench("early_stopping", loop=loop)
    settings = [{"stop_epoch": epoch, "lr": 0.1} for epoch in (2, 7, 5)]
    Counted.steps = 0
    own.fit("early_stopping", *settings)
    assert Counted.steps == (14 if reads_stop else 7) * BATCHES
    assert_as_if_alone(own, "early_stopping", settings)


RATES = {"lr": (1e-3, 0.3)}


def test_sixteen_trials_take_four_trainings_and_find_the_controls_best_epoch():
    searches, kept = searched(bench("early_stopping,ema", search={"ranges": RATES}))
    assert [len(search.trials) for search in searches.values()] == [8, 16, 16]
    for arm in ("early_stopping", "ema"):
        assert [len({t.setting["lr"] for t in done.trials}) for done in kept[arm]] == [1] * 4
    lowest = min(done.curves[..., 1].min() for done in kept["none"])
    assert lowest < searches["none"].winner.error
    assert min(trial.error for trial in searches["early_stopping"].trials) <= lowest


def test_a_longer_or_resumed_search_has_the_trials_of_a_shorter_one():
    short, long = (
        bench("l2,early_stopping", search={"trials": n, "ranges": RATES}, training={"epochs": 4})
        for n in (12, 24)
    )
    (begun, kept), (whole, _) = searched(short), searched(long)
    resumed, _ = searched(long, kept)
    assert [len(search.trials) for search in whole.values()] == [12, 24, 24]
    assert [search.proposer.total for search in whole.values()] == [12, 24, 24]
    for arm, search in whole.items():
        assert resumed[arm].trials == search.trials
        assert begun[arm].trials == search.trials[: len(begun[arm].trials)]


def test_an_arm_opens_beyond_the_controls_best_rate_and_then_steps_from_its_best_trial():
    own = bench("l2", search={"trials": 8, "ranges": RATES}, training={"epochs": 4})
    control, decay = (search.trials for search in searched(own)[0].values())
    best = min(control[:4], key=lambda trial: trial.error).setting["lr"]
    *guessed, anchor = (trial.setting for trial in decay[:4])
    assert all(best < setting["lr"] for setting in guessed)
    assert guessed[0]["lr"] * guessed[0]["lambda"] * 4 * BATCHES == pytest.approx(5)
    assert anchor["lr"] == best
    leader = min(decay[:3], key=lambda trial: trial.error).setting
    stronger = leader | {"lambda": pytest.approx(2.2 * leader["lambda"])}
    assert stronger in [trial.setting for trial in decay[4:]]
    assert all(best / 4 < trial.setting["lr"] < best * 4 for trial in control[4:])


@pytest.mark.parametrize(("arm", "name", "start"), [("l2", "lambda", 1), ("dropout", "rate", 0)])
def test_steps_leave_the_weak_end_of_a_log_scale_to_the_control(arm, name, start):
    tuned = bench(arm, search={"ranges": RATES}).plan.arms[arm]
    axis = tuned.space[name]
    settings = [{name: axis.low, "lr": 0.002}, {name: axis.high / 2, "lr": 0.05}]
    trials = [
        Trial(arm=arm, number=at, state="complete", setting=setting, val_loss=1.0 + at)
        for at, setting in enumerate(settings)
    ]
    faster = settings[start] | {"lr": pytest.approx(2.2 * settings[start]["lr"])}
    assert guesses.steps(tuned, tuned.space, trials)[0] == faster
