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


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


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
