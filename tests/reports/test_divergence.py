"""The report, as headless Chromium shows it. DAT_SCREENSHOTS names a folder to keep pictures in."""

import os
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

import dat_spark
from dat_spark import Crf
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.divergence.comparison import Comparer
from dat_spark.divergence.thresholds import Alert, Threshold, crossings
from dat_spark.mixture.predictor.choice import CHOICES
from dat_spark.reports.divergence import divergence_page
from dat_spark.reports.models import models_page
from dat_spark.synthetic import synthetic_corpus
from tests.divergence.corpora import corpus
from tests.mixture.treebanks import treebank

TOKEN = "<script>window.hacked=1</script>"
NAME = '"><img src=x onerror=alert(1)>$^{$'


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path, request):
    """Open a page, and check what holds for every report."""

    def open_page(html):
        file = tmp_path / "report.html"
        file.write_text(html, encoding="utf-8")
        page, requests, messages = browser.new_page(offline=True), [], []
        page.on("request", lambda sent: requests.append(sent.url))
        page.on("console", messages.append)
        page.goto(file.as_uri())
        pictures = Path(os.environ.get("DAT_SCREENSHOTS", tmp_path))
        page.screenshot(path=pictures / f"{request.node.name}.png", full_page=True)
        assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
        assert not messages
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
        page.set_viewport_size({"width": 375, "height": 700})
        page.screenshot(path=pictures / f"{request.node.name}-phone.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
        assert "nan" not in page.inner_text("main").lower().split()
        return page

    return open_page


def test_one_corpus(opened, source, target, model):
    days = [f"2024-05-0{1 + day}" for day in np.arange(len(target)) * 4 // len(target)]
    drifting = pa.concat_tables([synthetic_corpus("source", 200, seed=1), target[200:]])
    comparison = Comparer({"fly": LocalDataset.of(source)}, model=model).compare(
        {"mouse": LocalDataset.of(drifting.append_column("date", [days]))}, "day"
    )
    choice = {"target": "mouse", "mixture": "fly=1", "predicted": 71.2, "low": 65, "high": 77.4}
    choices = pa.Table.from_pylist([choice], CHOICES)
    page = opened(divergence_page(comparison, {"mouse": drifting}, None, choices))

    summary = page.inner_text("section.summary")
    unknown = comparison.table.to_pylist()[5]
    assert unknown["measure"] == "target_tokens_unknown"
    assert "mouse is far from fly." in summary
    assert f"{unknown['value']:.1%} of its" in page.inner_text("main")
    assert f"After translation, {unknown['translated']:.1%} are." in page.inner_text("main")
    assert "about 71.2 (65 to 77.4)" in summary
    assert page.locator(".alert, .crossed").count() == 0
    assert page.locator("mark").first.inner_text() in {"liver", "kidney", "spleen"}
    assert page.locator("img").count() == 3


def test_words_and_colour_agree_with_the_alert(opened, source):
    same = LocalDataset.of(synthetic_corpus("source", 300, seed=1))
    comparison = Comparer({"fly": LocalDataset.of(source)}).compare({"again": same})
    assert "again is close to fly" in opened(divergence_page(comparison)).inner_text(".summary")

    alerts = crossings(comparison, [Threshold("length_difference", -5, above=True)])
    page = opened(divergence_page(comparison, alerts=alerts))
    assert "again has crossed a limit." in page.inner_text(".summary")
    crossed = page.locator("main > .columns .map", has=page.locator(".crossed"))
    assert crossed.locator("h3").all_inner_texts() == ["Length difference"]


def test_the_ranking_reads_at_phone_width(opened, source, target, model):
    taggers = [{"name": "en_core_web_lg", "weight": 0.5, "seconds_a_million_tokens": 60}] * 3
    mixed = replace(model, facts=model.facts | {"taggers": taggers})
    models = {"method=paper min_confidence=0.5 top_k=all": model, "mixed": mixed}
    ranking = dat_spark.compare(models, target, Crf.train(source))
    page = opened(models_page(ranking, "models:/genes@production is left as it is"))
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    assert page.evaluate("[...document.images].every(i => i.width > 0.9 * i.naturalWidth)")
    assert "The frozen models of mixed: en_core_web_lg (weight 50%" in page.inner_text("main")


def test_markup_stays_text(opened):
    target = corpus([["a", TOKEN, "\u202eb", "x" * 5000]], host=[TOKEN])
    comparer = Comparer({NAME: corpus(["a b", "a c"])}, min_group_tokens=1)
    comparison = comparer.compare({NAME: target}, "host")
    wholes = comparison.table.filter(comparison.table["group"].is_null())
    history = pa.concat_tables(
        wholes.append_column(
            "measured_at", pa.repeat(datetime(2024, 5, day, tzinfo=UTC), len(wholes))
        )
        for day in (1, 2)
    )
    alerts = [Alert(Threshold("perplexity", 1, True), NAME, NAME, TOKEN, 2, None)]
    page = opened(divergence_page(comparison, {NAME: target.collect()}, history, None, alerts))

    assert page.locator("script, [onerror]").count() == 0
    assert page.locator("img").count() == 3
    assert NAME in page.locator("img").first.get_attribute("alt")
    assert TOKEN in page.locator("mark").all_inner_texts()
    assert NAME in page.inner_text("section.summary")
    assert "\u202e" not in page.inner_text("main")


def test_thirty_corpora(opened):
    sources, targets = (
        {f"corpus number {i:02}": LocalDataset.of(treebank(f"d{i}", 40, seed)) for i in range(30)}
        for seed in (0, 1)
    )
    page = opened(divergence_page(Comparer(sources).compare(targets)))

    assert page.locator("section.summary .verdict").count() == 30
    rows = page.locator("table.heat").first.locator("tbody tr")
    shades = rows.evaluate_all("rows => rows.map(r => [...r.cells].slice(1).map(c => c.className))")
    assert np.shape(shades) == (30, 30)
    assert all(shades[i][i] < shades[i][(i + 15) % 30] for i in range(30))
