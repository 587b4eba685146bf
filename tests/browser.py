"""Headless Chromium, and a new user's way through a study in the MLflow UI."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}


@contextmanager
def new_page(size=LAPTOP):
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(viewport=size)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page


def tour(page, link, name, summary):
    """Arrives at a study of the default experiment, and follows each link of its description."""
    page.goto(link)
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    page.locator("[data-component-id='mlflow.assistant.chat_panel.close']").click()
    for text in ("Use weight decay (L2)", "helps"):
        expect(page.get_by_text(text).first).to_be_in_viewport()
    winners = [f"{arm} #{own['trial']}" for arm, own in summary["arms"].items()]
    shown = ["Report", "Trials", "Control and winner", "Model", "All studies"]
    links = {text: page.get_by_role("link", name=text, exact=True) for text in shown + winners}
    for text in shown:  # MLflow folds all but the first lines of a description away
        expect(links[text]).to_be_in_viewport(ratio=1)
    pages = {text: own.evaluate("link => link.href") for text, own in links.items()}

    page.goto(pages["Report"])
    report = page.frame_locator("iframe")
    expect(report.get_by_role("heading", level=1)).to_have_text(summary["question"])
    expect(report.get_by_text(f"trial #{summary['arms']['l2']['trial']}").first).to_be_visible()
    decoded = "image => image.decode().then(() => image.naturalWidth)"
    assert report.locator("img").first.evaluate(decoded) > 300

    page.goto(pages["Control and winner"])
    expect(page.locator(".js-plotly-plot .scatterlayer path.js-line").first).to_be_attached()
    for winner in winners:
        expect(page.get_by_text(f"{winner} (winner)").first).to_be_visible()

    page.goto(pages["Model"])
    for text in (f"{name} - l2", "mlflow.pyfunc.load_model(", "shape (rows, 200)", "test_rmse"):
        expect(page.get_by_text(text).first).to_be_visible()

    page.goto(pages["All studies"])
    expect(page.get_by_role("link", name=name, exact=True)).to_be_visible()
    expect(page.get_by_text("synthetic 20 x 200").first).to_be_visible()
    expect(page.get_by_role("link", name=re.compile(r"^l2 #"))).to_have_count(0)

    page.goto(pages["Trials"])
    expect(page.get_by_role("link", name=f"{winners[1]} (winner)")).to_be_in_viewport()

    page.goto(pages[winners[1]])
    expect(page.get_by_role("heading", name=f"{winners[1]} (winner)")).to_be_visible()
    return pages
