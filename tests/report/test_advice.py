"""The advice is no more confident than the test data, and says what more data would show."""

import numpy as np
import pytest
from scipy import stats

from study.comparison.intervals import Sample
from study.comparison.verdicts import Judge
from study.records.measure import Measure
from study.report.findings.effects import effect
from study.report.findings.outlook import outlook
from study.report.findings.verdict import sentences
from study.report.wording import setting


def changed_by(shift, spread, count=30):
    """A change with exactly this mean and standard deviation. The margin is about 0.01."""
    noise = stats.zscore(np.linspace(0, 1, count), ddof=1)
    judge = Judge(Measure(), share=0.01)
    return judge.change(Sample(1 + shift + spread * noise), Sample(np.ones(count)))


HELPS, HURTS, TINY, OPEN = (-0.1, 0.01), (0.1, 0.01), (0, 0.001), (0.005, 0.3)
SMALL_GAIN, SMALL_HARM, PROMISING = (-0.01, 0.01), (0.01, 0.01), (-0.1, 0.3)


@pytest.fixture
def record(miniature):
    return miniature("diabetes").model_copy(deep=True)


@pytest.mark.parametrize(
    ("chosen", "l2", "l1", "opening"),
    [
        ("l2", HELPS, OPEN, "Use weight decay (L2), at λ"),
        ("l2", OPEN, OPEN, "This study cannot tell whether weight decay (L2) helps. Using it and"),
        ("l2", SMALL_GAIN, OPEN, "This study cannot tell whether weight decay (L2) helps enough"),
        ("l2", PROMISING, OPEN, "This study cannot tell whether weight decay (L2) helps. The test"),
        ("l2", TINY, OPEN, "You can leave out weight decay (L2)."),
        ("l2", SMALL_HARM, OPEN, "You can leave out weight decay (L2)."),
        ("l2", HURTS, OPEN, "It is safer to leave out weight decay (L2)."),
        ("l2", OPEN, HELPS, "Validation chose weight decay (L2), but the test data show a clear"),
        ("none", HURTS, TINY, "Leave regularization off."),
        ("none", HURTS, OPEN, "This study cannot tell whether the L1 penalty helps."),
        ("none", OPEN, OPEN, "This study cannot tell whether regularization helps."),
        ("none", OPEN, HELPS, "Validation chose no regularization, but the test data show a clear"),
    ],
)
def test_only_a_confirmed_choice_is_an_instruction(record, chosen, l2, l1, opening):
    main = record.main
    main.arms = {name: main.arms[name] for name in ("none", "l2", "l1")}
    main.best, main.recommended, main.featured = chosen, chosen, "l2"
    main.arms["l2"].against_control = changed_by(*l2)
    main.arms["l1"].against_control = changed_by(*l1)
    first, second, *_ = sentences(record)
    assert first.startswith(opening)
    assert ("was logged" in second) != opening.startswith(("Use", "Leave"))
    if chosen == "l2":
        assert setting(main.arms["l2"].score.params) in first + second


@pytest.mark.parametrize(
    ("shift", "spread", "words"),
    [
        (-0.03, 0.1, "more fresh draws (confirm.replicates) would show that it helps."),
        (0.03, 0.1, "would show that it hurts."),
        (0, 0.05, "would show that it has an effect too small to matter."),
        (-0.01, 0.05, "would show the direction of the change."),
        (0.01, 0.05, "would show the direction of the change."),
        (-0.01, 0.01, "The direction is clear."),
        (0.001, 0.5, "about 90 more fresh draws (confirm.replicates) would halve the interval."),
    ],
)
def test_an_undecided_arm_gets_a_goal_that_is_within_reach(miniature, shift, spread, words):
    change = changed_by(shift, spread)
    assert change.answer == "undecided"
    assert words in outlook(miniature("weight_decay").main, change).full


def test_the_draws_that_are_asked_for_show_the_direction(miniature):
    brief = outlook(miniature("weight_decay").main, changed_by(-0.01, 0.05)).brief
    more = int(brief.removeprefix("leans to helping; its direction needs about ").split()[0])
    assert changed_by(-0.01, 0.05, 30 + more).estimate.high < 0
    assert changed_by(-0.01, 0.05, 30 + more // 2).estimate.high > 0


@pytest.mark.parametrize(
    ("scheme", "unit"),
    [("nested", "more rows would"), ("test_set", "more test rows (and perhaps more seeds) would")],
)
def test_a_table_needs_more_rows(record, scheme, unit):
    record.main.design.scheme = scheme
    assert unit in outlook(record.main, changed_by(-0.01, 0.05)).full


def test_an_estimate_that_is_mostly_noise_leans_nowhere():
    assert effect(changed_by(*OPEN)) == "has an undecided effect"
    assert effect(changed_by(0.05, 0.3)).endswith("leans towards hurting")
