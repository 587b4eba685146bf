"""The real MLflow UI, in headless Chromium."""

import re

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import study
from study.processes import has_ended
from tests.browser import new_page, tour
from tests.faults import started, strike
from tests.servers import free_port, listens, wait_for
from tests.studies import TINY

QUIET = {"workers": 1, "quiet": True}
TARGET = "*y* [a](b) <i>www.example.com</i> http://a.example @me :smile: 50% $x$ ~~s~~ 'q' | `z` #1"


def test_a_study_can_be_browsed(here):
    rows = np.random.default_rng(0).normal(size=(40, 3))
    pd.DataFrame(rows, columns=["_a_", "b", TARGET]).to_csv("rows.csv", index=False)
    small = {"search.trials": 2, "search.round_size": 2, "confirm.replicates": 2}
    table = study.run(data="rows.csv", target=TARGET, arms=["l2"], set=small, **QUIET)
    settings = TINY | {
        "search.sampler": "qmc",
        "search.ranges": {"lr": "1e-4,1e-3", "lambda": "1,300"},
    }
    result = study.run(set=settings, run_name="my study", **QUIET)
    strengths = sorted(
        (trial.setting["lambda"] for trial in result.arms["l2"].trials), reverse=True
    )
    assert strengths != sorted(strengths, key=str, reverse=True)
    with started(here, "ui", "--port", free_port()) as ui, new_page() as page:
        link = ui.stdout.readline().strip()
        pages = tour(page, link, "my study", result.summary)
        said = ui.stdout.readline() + ui.stdout.readline()
        assert said.split()[-1] == pages["All studies"]

        page.goto(link.replace(result.run_id, table.run_id))
        expect(page.get_by_role("heading", name=f"rows.csv: {TARGET}")).to_be_visible()
        expectation = page.locator("p", has_text="Expect a root mean squared error").last
        expect(expectation).to_contain_text(TARGET)
        assert expectation.locator("*").count() == 0

        page.goto(pages["Trials"].replace("val_loss", "lambda").replace("Asc=true", "Asc=false"))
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
