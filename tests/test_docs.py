import re

from study.config.experiment import Experiment
from study.config.loading import _keys, shipped
from study.regularizers import REGULARIZERS
from tests.studies import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def text(*names):
    return "".join((ROOT / "docs" / name).read_text("utf-8") for name in names)


def test_every_setting_arm_and_experiment_is_documented():
    assert [
        key
        for key in _keys(Experiment)
        if f"`{key.split('.')[-1]}`" not in text("settings.md", "tables.md")
    ] == []
    assert [arm for arm in REGULARIZERS if f"`{arm}`" not in text("regularizers.md")] == []
    assert [name for name in shipped() if f"`{name}`" not in text("usage.md")] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
