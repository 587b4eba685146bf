from dataclasses import replace

import numpy as np
import pytest

from study.comparison.plan import plan
from study.errors import BadInput
from study.records import Trial
from study.records.measure import Measure
from study.regularizers import REGULARIZERS
from study.regularizers.base import Axis
from study.search import designs, optuna_study, rounds, winners
from study.search.rounds import Search
from tests.studies import prepared

LOSS = Measure()
QUICK = {"search.replicates": 2, "training.epochs": 20}
SPACE = {"lambda": Axis(1e-3, 1e2), "lr": Axis(1e-4, 1e-2)}


def searched(settings, arms=("l2",), kept=None):
    experiment, resources, engine = prepared(None, QUICK | settings)
    searches = [Search(plan(experiment, resources).arms[arm]) for arm in arms]
    kept = [] if kept is None else kept
    rounds.run(engine, searches, lambda _, finished, is_new: kept.append(finished))
    return searches


def trial(number, val_loss, lr=1e-3, strength=1.0, **more):
    state = "diverged" if val_loss is None else "complete"
    setting = {"lambda": strength, "lr": lr}
    return Trial(arm="l2", number=number, state=state, setting=setting, val_loss=val_loss, **more)


def test_default_ranges_hold_the_known_optimum_and_end_just_past_stability():
    experiment, resources, _ = prepared()
    arms = plan(experiment, resources).arms
    assert list(arms["none"].space) == ["lr"]
    assert arms["none"].space["lr"] == arms["l2"].space["lr"]
    assert 0.008 < arms["l2"].space["lr"].high < 0.012
    assert arms["l2"].space["lambda"].low < 0.05 < 5 < arms["l2"].space["lambda"].high


@pytest.mark.parametrize("sampler", ["tpe", "gp", "qmc"])
def test_a_search_repeats_and_a_longer_one_starts_with_the_shorter(sampler):
    settings = {"search.sampler": sampler, "search.round_size": 4, "search.ranges.lambda": "0.1,30"}
    short, long = (searched(settings | {"search.trials": n})[0].trials for n in (10, 16))
    assert (len(short), len(long)) == (12, 16)
    assert short == long[:12]
    assert all(0.1 <= t.setting["lambda"] <= 30 for t in long)
    assert len({tuple(t.setting.values()) for t in long}) == 16
    assert searched(settings | {"search.trials": 4, "seed": 1})[0].trials != short[:4]


def test_adamws_range_follows_the_users_learning_rate():
    def highest(rate):
        experiment, resources, _ = prepared(
            None, {"training.optimizer": "adamw", "search.ranges.lr": rate}
        )
        return plan(experiment, resources).arms["l2"].space["lambda"].high

    assert (highest(0.1), highest(0.001)) == (0.5, 50)


def test_a_grid_is_whole():
    points = designs.grid(SPACE, 36)
    assert sorted({p["lambda"] for p in points}) == pytest.approx([1e-3, 1e-2, 0.1, 1, 10, 100])
    assert len(points) == 36


def test_a_finite_space_is_tried_once():
    assert sorted(s["k"] for s in designs.quasi_random({"k": Axis(1, 19, step=1)}, 64, 0)) == list(
        range(1, 20)
    )
    assert designs.quasi_random({"lr": Axis(0.1, 0.1)}, 64, 0) == [{"lr": 0.1}]


def test_diverged_trials_are_labelled_and_teach_the_sampler():
    trials = searched({"search.ranges.lr": "1e-3,10"}, ["none"])[0].trials
    diverged = np.array([t.state == "diverged" for t in trials])
    assert all(t.val_loss is None for t in trials if t.state == "diverged")
    assert diverged[:16].mean() > 0.7
    assert diverged[16:].mean() < 0.35


def test_when_all_diverge_the_error_says_what_to_change():
    (search,) = searched({"search.ranges.lr": "1,10", "search.trials": 16})
    with pytest.raises(
        BadInput, match=r"All 16 trials of the arm 'l2' diverged.*search\.ranges\.lr="
    ):
        winners.winner(search.space, search.trials, LOSS)


def test_near_ties_are_broken_away_from_instability():
    trials = [
        trial(0, 1.0, 0.0075),
        trial(1, 1.0002, 0.002),
        trial(2, 1.0001, 0.003),
        trial(3, None, 0.008),
    ]
    assert winners.winner(SPACE, trials, LOSS).number == 2
    assert winners.winner(SPACE, [*trials, trial(4, 0.99, 0.0079)], LOSS).number == 2
    assert winners.winner(SPACE, [*trials, trial(4, 0.9, 0.0079)], LOSS).number == 4


def test_the_cautious_trial_is_the_strongest_within_one_standard_error():
    trials = [trial(0, 1.0, val_error=0.1), trial(1, 1.09, strength=5), trial(2, 1.11, strength=9)]
    assert winners.cautious(REGULARIZERS["l2"], trials).number == 1


def test_the_sampler_sees_a_bounded_history(monkeypatch):
    sizes, frozen = [], optuna_study._frozen
    monkeypatch.setattr(
        optuna_study, "_frozen", lambda s, t, v: sizes.append(len(t)) or frozen(s, t, v)
    )
    settings = designs.quasi_random(SPACE, 5000, 0)
    trials = [trial(n, s["lr"], s["lr"], s["lambda"]) for n, s in enumerate(settings)]
    assert len(optuna_study.propose(SPACE, "tpe", trials, 16, 0)) == 16
    assert max(sizes) <= sum(optuna_study.HISTORY["tpe"])


def test_pruning_stops_hopeless_trials_and_looks_only_at_its_own_arm():
    settings, kept = {"search.prune": True, "search.trials": 32, "search.sampler": "qmc"}, []
    settings |= {"search.ranges.lambda": "0.0017,170"}  # the default, but it may not extend
    control, together = searched(settings, ["none", "l2"], kept)
    (unpruned,) = searched(settings | {"search.prune": False})
    assert together.trials == searched(settings)[0].trials
    assert all(t.state != "pruned" for t in together.trials[:16] + control.trials[:16])
    pruned = [t.number for t in together.trials if t.state == "pruned"]
    assert len(pruned) >= 4
    assert together.winner == unpruned.winner
    curve = kept[-1].curves[pruned[0] - 16, :, 1]
    assert np.isfinite(curve[0]) and np.isnan(curve[-1])


def test_a_replay_trains_the_given_settings():
    (first,) = searched({"search.trials": 32})
    again = replace(Search(first.arm), replay=[t.setting for t in first.trials])
    rounds.run(prepared(None, QUICK)[2], [again])
    assert again.trials == first.trials


def test_a_lead_in_accuracy_counts_only_beyond_one_standard_error():
    trials = [trial(0, 1.0, val_accuracy=0.8), trial(1, 1.2, val_accuracy=0.83)]
    found = [winners.most_accurate(trials, trials[0], rows).number for rows in (100, 400)]
    assert found == [0, 1]  # The standard errors are 0.04 and 0.02.


def test_a_strength_that_is_pinned_at_zero_stays_there():
    (search,) = searched({"search.ranges.lambda": 0, "search.trials": 32})
    assert {each.setting["lambda"] for each in search.trials} == {0}
    assert len(search.trials) >= 32
