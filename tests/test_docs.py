import inspect
import re

import pytest

import study
from study.api.keywords import Keywords
from study.cli.commands import cli
from study.config.experiment import Experiment
from study.config.loading import _keys, shipped
from study.regularizers import REGULARIZERS
from study.run.result import Result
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


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def inline_code(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def unknown_names(code):
    """The settings, options, functions, keywords and attributes in `code` that do not exist."""
    keys = _keys(Experiment)
    sections = "|".join({key.partition(".")[0] for key in keys if "." in key} | {"regularizers"})
    # Capitals mark a placeholder. What follows `search.ranges` is a strength or the learning rate.
    strengths = {"lr", *(each.strength for each in REGULARIZERS.values())}
    known = {*keys, *(f"search.ranges.{name}" for name in strengths)}
    named = re.findall(rf"(?<![\w./])(?:{sections})(?:\.[a-z_0-9]+)+\b(?!\()", code)
    unknown = [key for key in named if key not in known]

    # An option after a program's name belongs to that program. Dask's `--no-nanny` stands alone.
    if code.startswith(("-", "study ")):
        params = [param for command in cli.commands.values() for param in command.params]
        options = {"--help", "--no-nanny", *(name for param in params for name in param.opts)}
        unknown += [name for name in re.findall(r"--[\w-]+", code) if name not in options]

    for name, arguments in re.findall(r"(?<![\w./])study\.(?!json\b)(\w+)(\(.*\))?", code):
        if name not in study.__all__:
            unknown.append(f"study.{name}")
        elif arguments:
            own = inspect.signature(getattr(study, name)).parameters
            keywords = {*own, *(Keywords.__annotations__ if "keywords" in own else ())}
            unknown += [word for word in re.findall(r"(\w+)=", arguments) if word not in keywords]
    attributes = {*dir(Result), *Result.__dataclass_fields__}
    return unknown + [
        name for name in re.findall(r"^result\.(\w+)", code) if name not in attributes
    ]


@pytest.mark.parametrize(
    ("code", "unknown"),
    [
        ("--set training.epoch=5 --set search.ranges.lr=1", ["training.epoch"]),
        ("study run --trails 8 --seed 1", ["--trails"]),
        ("study.train(lambda_=1, lr=1, seed=1)", ["lambda_"]),
        ("study.fit()", ["study.fit"]),
        ("result.model", ["model"]),
    ],
)
def test_a_wrong_name_would_be_noticed(code, unknown):
    assert unknown_names(code) == unknown


def test_every_name_in_the_text_exists():
    spans = {(page.name, code) for page in PAGES for code in inline_code(page)}
    assert ("tables.md", "data.drop") in spans
    assert [(page, name) for page, code in sorted(spans) for name in unknown_names(code)] == []


def anchors(page):
    """The ids that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []
