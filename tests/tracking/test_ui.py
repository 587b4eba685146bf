"""The real MLflow UI, in headless Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import study
from study.processes import has_ended
from tests.faults import started, strike
from tests.servers import free_port, listens, wait_for
from tests.studies import TINY

CHROMIUM = shutil.which("chromium")


@pytest.fixture
def page():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1800, "height": 1200})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page


def test_a_study_can_be_browsed(page, here):
    settings = TINY | {
        "search.sampler": "qmc",
        "search.ranges": {"lr": "1e-4,1e-3", "lambda": "1,300"},
    }
    result = study.run(set=settings, run_name="my study", workers=1, quiet=True)
    strengths = sorted(
        (trial.setting["lambda"] for trial in result.arms["l2"].trials), reverse=True
    )
    assert strengths != sorted(strengths, key=str, reverse=True)
    with started(here, "ui", "--port", free_port()) as ui:
        link = ui.stdout.readline().strip()
        page.goto(link)
        expect(page.get_by_role("heading", name="my study")).to_be_visible()
        expect(page.get_by_text("Weight decay (L2)").first).to_be_attached()

        page.get_by_role("tab", name="Artifacts").click()
        for name in ("report", "report.html"):
            page.get_by_text(name, exact=True).click()
        report = page.frame_locator("iframe")
        expect(report.get_by_role("heading", level=1)).to_have_text(
            result.record.experiment.question
        )
        assert (
            report.locator("img").first.evaluate(
                "image => image.decode().then(() => image.naturalWidth)"
            )
            > 300
        )

        runs = link.replace(f"/{result.run_id}", "")
        page.goto(f"{runs}&orderByKey=metrics.%60lambda%60&orderByAsc=false")
        names = page.get_by_role("link", name=re.compile(r"^l2 #"))
        expect(names).to_have_count(8)
        from_the_top = sorted(names.all(), key=lambda name: name.bounding_box()["y"])
        shown = [re.search(r"λ=(\S+)", name.inner_text())[1] for name in from_the_top]
        assert shown == [f"{value:.3g}" for value in strengths]

        from_the_top[0].click()
        page.get_by_role("tab", name="Model metrics").click()
        page.get_by_role("searchbox").fill("val_loss")
        expect(page.locator(".js-plotly-plot .scatterlayer path.js-line").first).to_be_attached()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("loss.png", exact=True).first.click()
        expect(
            page.locator(
                "img[src^='blob:'], img[src^='data:image/png'], img[src*='loss.png']"
            ).first
        ).to_be_visible()

        family = ui.children(recursive=True)
        ui.terminate()
        assert ui.wait() == 0
        wait_for(lambda: all(map(has_ended, family)), 60)


def test_killing_the_command_leaves_no_server(here):
    with started(here, "ui", "--port", port := free_port()) as ui:
        assert ui.stdout.readline().startswith("http://")
        strike(ui, "kill")
    assert not listens(port)
