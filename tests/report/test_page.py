"""What the page says follows from the results, and turns when they do."""

import pytest

from study.config.experiment import changed
from study.records import Estimate
from study.records.description import Column
from study.regularizers.base import Axis
from study.report.findings.edges import edges
from study.report.findings.trends import crossings
from study.report.findings.verdict import sentences, verdict
from study.report.page import compose
from study.report.rendering import to_markdown
from study.report.wording import number


def text(record):
    return to_markdown(compose(record))


@pytest.fixture
def default(miniature):
    return miniature("weight_decay").model_copy(deep=True)


def test_the_default_study_explains_the_famous_gain(default):
    advice, mean, effect, cause, zero = sentences(default)
    assert advice.startswith("Use weight decay (L2), at λ = ")
    losses = [number(arm.score.test_loss.mean) for arm in default.main.arms.values()]
    assert effect.startswith("Weight decay (L2) helps")
    assert f"({losses[1]} against {losses[0]})" in effect
    assert "predicting the mean" in mean
    assert cause.startswith("Nearly all of the gain (99.9")
    assert "erasing the random starting weights" in cause
    assert number(default.main.references["zero_init"].test_loss.mean) in zero
    assert "already regularizes" not in text(default)


def test_too_much_decay_from_a_zero_start_hurts(miniature):
    said = verdict(miniature("noisy", **{"search.ranges.lambda": 10}))
    assert said.startswith("Leave regularization off")
    assert "Weight decay (L2) hurts" in said
    assert "higher than without regularization" in said
    assert "of the harm" in said
    assert "of the gain" not in said


def test_an_unclear_effect_gets_no_cause(default):
    change = default.main.arms["l2"].against_control
    change.verdict, change.adjusted = "no_clear_effect", Estimate(mean=-90, low=-200, high=20)
    said = verdict(default)
    assert "Weight decay (L2) has an undecided effect, which leans towards helping" in said
    assert "but −200 to 20 allowing for the number of arms" in said
    assert "of the gain" not in text(default)


@pytest.mark.parametrize(
    ("found", "words"),
    [("helps", "beats"), ("hurts", "does worse than"), ("no_clear_effect", "different from")],
)
def test_the_winner_is_held_against_the_mean(default, found, words):
    default.main.overall_against_mean.verdict = found
    assert f"{words} predicting the mean" in verdict(default)


def test_an_own_loss_may_be_negative_and_has_no_mean_to_beat(default):
    main = default.main
    main.references, main.overall_against_mean = {}, None
    for arm, loss in zip(main.arms.values(), (-1, -3), strict=True):
        arm.against_mean, arm.score.risk, arm.score.test_loss.mean = None, None, loss
        arm.score.quality = {}
    main.experiment = changed(main.experiment, model=changed(main.experiment.model, loss="a.py:b"))
    assert "is −3, against −1 without regularization" in verdict(default)
    assert "predicting the mean" not in text(default)


def test_a_tuned_learning_rate_is_said_to_regularize(miniature):
    record = miniature("noisy")
    converged = number(record.main.references["least_squares"].median_test_loss)
    assert "tuned learning rate already regularizes" in verdict(record)
    assert f"against {converged} for least squares" in verdict(record)


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        ((4, 4, 1, 2, 2), "the L1 penalty ranks first"),
        ((4, 4, 1, 1, 3), "the L1 penalty and the elastic net tie for first place"),
        ((1, 1, 1, 1, 1), "None of the 5 arms is clearly better"),
    ],
)
def test_the_ranking_admits_ties(miniature, ranks, words):
    record = miniature("sparse").model_copy(deep=True)
    for arm, rank in zip(record.main.arms.values(), ranks, strict=True):
        arm.rank = rank
    assert words in verdict(record)


def test_a_heuristic_subset_is_named_as_such(miniature):
    record = miniature("sparse").model_copy(deep=True)
    assert "Best subset (heuristic)" in text(record)
    record.main.design.exact_subset = True
    assert "heuristic" not in text(record)


def test_diverged_replicates_are_counted(default):
    assert "Diverged in confirmation" not in text(default)
    default.main.arms["none"].score.diverged = 2
    assert "2 replicates with no regularization diverged" in verdict(default)
    assert "Diverged in confirmation" in text(default)


def test_separable_classes_are_a_caution_under_the_prior(miniature):
    record = miniature("diabetes").model_copy(deep=True)
    assert "separable" not in text(record)
    record.main.design.classes, record.main.design.separable = 2, True
    (expectation,) = (each for each in sentences(record) if each.startswith("Expect"))
    assert "predicting the class prior" in expectation
    assert "no unpenalized fit exists" in text(record)


def test_a_wide_table_is_described_briefly(miniature):
    record = miniature("diabetes").model_copy(deep=True)
    size = len(text(record))
    record.description.columns += [Column(name=f"g{i}", role="numeric") for i in range(4000)]
    record.description.columns[-1].detail = "3 missing"
    assert "4,010 numeric" in text(record)
    assert "| g3999 | numeric | 3 missing |" in text(record)
    assert len(text(record)) < size + 1000


def test_adamw_has_a_memory_and_no_other_reading(default):
    main = default.main
    training = changed(main.experiment.training, optimizer="adamw")
    main.experiment = changed(main.experiment, training=training)
    main.arms["l2"].score.params = {"lambda": 0.5, "lr": 0.01}
    assert "1/(lr·λ) = 200 steps" in text(default)
    assert "Ridge(" not in text(default)
    assert "As a constraint" not in text(default)


def test_the_textbook_runs_stand_side_by_side(miniature):
    record = miniature("textbook").model_copy(deep=True)
    (curves,) = (chart for chart in compose(record).charts if chart.name == "curves")
    assert [panel.title for panel in curves.panels] == [
        f"{form}: λ = {strength}, lr = 0.003"
        for form in ("penalty", "optimizer")
        for strength in (0, 3)
    ]
    assert "| 15.1148 |" in text(record)
    assert "## The search" not in text(record)
    for case in record.comparisons:
        for arm in case.arms.values():
            arm.score.norm_range = (0, 13)
    assert "3 of the 4 published values" in verdict(record)


def test_rows_are_interpolated_as_a_power_law_on_both_sides_of_the_peak():
    control = [(10, 4), (40, 1), (100, 8), (400, 0.5)]
    assert crossings(control, 10, 2) == pytest.approx([20, 200])
    assert crossings(control, 100, 2) == pytest.approx([200])
    assert crossings(control, 10, 0.1) == []


def test_the_regularizer_is_priced_in_rows(miniature):
    record = miniature("more_data").model_copy(deep=True)
    assert "peaks at data.train_rows = 100, where rows equal features" in verdict(record)
    record.main.arms["l2"].score.test_loss.mean = (
        record.comparisons[2].arms["none"].score.test_loss.mean
    )
    assert "worth about 50 more rows" in verdict(record)
    record.main.arms["l2"].score.test_loss.mean = 0.01
    assert "more data than the sweep reaches" in verdict(record)


def sloped(record, name, key, axis, slope):
    """The flags of an arm whose trials run along `axis`, with a loss of value^slope."""
    arm = record.main.arms[name]
    arm.space, last = {key: axis}, len(arm.trials) - 1
    for trial in record.main.arms["none"].trials:
        trial.val_loss = 100
    for trial in arm.trials:
        value = axis.low * (axis.high / axis.low) ** (trial.number / last)
        trial.setting, trial.state = {key: value}, "complete"
        trial.val_loss, trial.nonzeros = value**slope, 1
    arm.winner = last if slope < 0 else 0
    return [edge.wider for edge in edges(record.main) if edge.arm == name]


@pytest.mark.parametrize(
    ("name", "key", "axis", "slope", "flags"),
    [
        ("l2", "lambda", Axis(0.1, 2), -1, ["search.arm_ranges.l2.lambda=[0.1,20]"]),
        ("l2", "lambda", Axis(0.1, 2), 1, ["search.arm_ranges.l2.lambda=[0.01,2]"]),
        ("l0", "k", Axis(1, 30, step=1), -1, ["search.ranges.k=[1,200]"]),
        ("l2", "lambda", Axis(0.1, 2), -0.001, []),  # flat
        ("l2", "lambda", Axis(2, 2), -1, []),  # pinned
        ("l0", "k", Axis(1, 30, step=1), 1, []),  # no fewer than one weight
        ("l0", "k", Axis(1, 200, step=1), -1, []),  # no more than all
    ],
)
def test_an_edge_is_flagged_only_where_going_further_may_help(
    miniature, name, key, axis, slope, flags
):
    assert sloped(miniature("sparse").model_copy(deep=True), name, key, axis, slope) == flags


def test_the_page_says_how_to_widen_a_range(miniature):
    record = miniature(
        "weight_decay", **{"search.ranges.lambda": "0.01,0.1", "search.ranges.lr": 0.003}
    )
    assert "--set 'search.ranges.lambda=[0.01,1]'" in text(record)
