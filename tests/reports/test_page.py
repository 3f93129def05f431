"""A page without its text keeps the figures, and nothing of the user's corpus."""

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import ThresholdError
from dat_spark.frozen.crf import Crf
from dat_spark.reports.models import models_page
from dat_spark.reports.page import without_text
from tests.divergence.test_names import tagged
from tests.english import capitals


def assert_only_the_whole_page_has(page, secrets, kept):
    assert [secret for secret in secrets if secret not in page] == []
    assert [secret for secret in secrets if secret in without_text(page)] == []
    assert kept in without_text(page)


def test_divergence_loses_its_words_names_and_groups(tmp_path):
    usual = tagged(["[Acme] sells ."] * 40)
    night = tagged(["[Quillon] <!--/text--> mailed zq@example.org ."] * 40)
    night = night.append_column("customer", pa.repeat("Vexmoor", 40))
    options = {"group_by": "customer", "min_group_tokens": 1, "output": tmp_path}
    with pytest.raises(ThresholdError):
        dat_spark.measure_divergence(usual, night, fail_above="jensen_shannon=0.1", **options)
    page = (tmp_path / "report.html").read_text()
    secrets = ["Quillon", "mailed", "Vexmoor"]
    assert "zq@example.org" not in page
    assert_only_the_whole_page_has(page, secrets, "Threshold crossed")


def test_a_ranking_loses_the_words_that_models_rewrite(source, target, model):
    page = models_page(dat_spark.compare({"learned": model}, target, Crf.train(source)))
    assert_only_the_whole_page_has(page, ["liver"], "<h2>Ranking</h2>")


def test_an_assessment_loses_its_sentences_and_groups(tmp_path):
    texts = ["We met Quillon in town.", "we met quillon in town.", "They saw Quillon too."] * 20
    rows = pa.table({"text": texts, "customer": ["Vexmoor"] * 60})
    dat_spark.assess(rows, capitals, output=tmp_path, group_by="customer")
    page = (tmp_path / "report.html").read_text()
    assert_only_the_whole_page_has(page, ["uillon", "Vexmoor"], "How the text is written")
