import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from study.config.experiment import Experiment, changed
from study.config.loading import _keys, assignment, load, sweep_points
from study.config.sweeps import lead_point, sweep_values
from study.errors import BadInput


def with_(*texts, source=None):
    return load(source, *map(assignment, texts))


def test_the_default_file_holds_the_defaults():
    assert load() == load("weight_decay") == changed(Experiment(), question=load().question)


def test_defaults_follow_the_data_and_the_model():
    table = with_("data.path=a.csv")
    assert (table.training.optimizer, table.arms) == ("exact", ("none", "l2", "l1"))
    assert with_("data.path=a.csv", "model.kind=mlp").training.optimizer == "adamw"
    custom = with_("data.path=a.csv", "model.factory=m.py:build")
    assert (custom.search.replicates, custom.confirm.replicates) == (1, 5)


def test_the_control_is_always_there():
    assert with_("search.arms=l1, l2,l1").arms == ("none", "l1", "l2")


@pytest.mark.parametrize("text", ["1e-3,1", "[1e-3, 1]", "0.001, 1.0"])
def test_a_range_as_people_type_it(text):
    assert with_(f"search.ranges.lambda={text}").search.ranges == {"lambda": (0.001, 1)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    text = "data:\r\n  path: sub/é.csv\r\n  target: no\r\n  missing: [-999, 007]\r\ntraining:\r\n"
    (tmp_path / "e.yml").write_bytes(text.encode(encoding))
    data = load(tmp_path / "e.yml").data
    assert (data.path, data.target, data.missing) == (
        str(tmp_path / "sub/é.csv"),
        "no",
        ("-999", "007"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training.epoch=5", "no setting 'training.epoch'. Did you mean 'training.epochs'"),
        ("trainig.epochs=5", "Did you mean 'training.epochs'"),
        ("epochs=5", "Did you mean 'training.epochs'"),
        ("training.epochs=0", "training.epochs is '0'"),
        ("training.epochs", "KEY=VALUE"),
        ("data.noise=nan", "finite"),
        ("data.target=y", "does not apply to synthetic data"),
        ("search.ranges.lambda=-1,1", "greater than or equal to 0"),
        ("search.ranges.lambda=10,1", "range is empty"),
        ("search.ranges.lambda=[]", "search.ranges.lambda"),
        ("search.ranges.lambda=0,1", "cannot hold 0"),
        ("search.ranges.lamda=1,2", "Did you mean 'lambda'"),
        ("search.ranges.lr=0", "above 0"),
        ("search.arms=l2,dropuot", "Did you mean 'dropout'"),
        ("search.arms=none", "only the control"),
        ("search.trials=1000000", "20000"),
        ("data.train_rows=1000000", "the limit is"),
        ("training.optimizer=exact model.kind=mlp", "exact needs model.kind: linear, not mlp"),
        ("training.optimizer=exact search.arms=dropout", "'dropout' has no exact solution"),
        ("training.optimizer=adam training.momentum=0.9", "is for sgd"),
        ("vary.setting=data.nois vary.values=1,2", "Did you mean 'data.noise'"),
        ("vary.setting=data.noise vary.values=1,1.0", "twice"),
        ("vary.setting=model.widths vary.values=8,16", "changes nothing"),
        ("vary.setting=search.arms vary.values=l1,l2", "cannot be varied"),
    ],
)
def test_bad_settings_are_named(text, message):
    with pytest.raises(BadInput, match=message):
        with_(*text.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nseed: 2", "'seed' stands twice"),
        (b"a,b\n1,2", "use --data"),
        (b"\xff\x00\x01", "YAML"),
    ],
)
def test_bad_files_are_named(tmp_path, content, message):
    (tmp_path / "e.yaml").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        load(tmp_path / "e.yaml")


def test_a_sweep_over_widths():
    sweep = with_("model.kind=mlp", "vary={setting: model.widths, values: [[8, 8], [64, 64]]}")
    assert [point.model.widths for point in sweep_points(sweep)] == [(8, 8), (64, 64)]
    assert (sweep_values(sweep), lead_point(sweep)) == ([8, 64], 1)


KEYS = st.sampled_from([*_keys(Experiment), "search.ranges.lambda", "search.arm_ranges.l2.lr"])
WORDS = st.sampled_from(
    ["null", "[]", "{}", "[1, 2]", "1e400", "-1", "0", "3", "exact", "table", "l1", "{a: [}"]
)
VALUES = (
    WORDS
    | st.text(max_size=8)
    | st.recursive(
        WORDS, lambda inner: inner.map("[{}]".format) | inner.map("{{x: {}}}".format), max_leaves=3
    )
)


@settings(derandomize=True, max_examples=600, deadline=None, database=None)
@given(st.lists(st.tuples(KEYS | st.text(max_size=5), VALUES), max_size=3))
def test_any_settings_are_refused_clearly_or_survive_storage(tmp_path_factory, pairs):
    try:
        experiment = with_(*(f"{key}={value}" for key, value in pairs))
    except BadInput as error:
        assert len(str(error)) > 10
        return
    assert Experiment.model_validate_json(experiment.model_dump_json()) == experiment
    path = tmp_path_factory.getbasetemp() / "again.yaml"
    path.write_text(yaml.safe_dump(experiment.model_dump(mode="json")))
    assert load(path) == experiment
