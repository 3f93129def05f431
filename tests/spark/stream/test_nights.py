"""A stream that is run once a night, with no source, and so compares with its own past."""

import json
from unittest.mock import Mock

import pytest

import dat_spark
from dat_spark.errors import ThresholdError
from dat_spark.workflows.stream.report import DriftWatch
from tests.divergence.test_findings import HOST, found_in, pages
from tests.english import capitals, english


def test_a_broken_night_is_found_after_a_kill_too_and_is_dated(spark, tmp_path, monkeypatch):
    model, landing = dat_spark.learn(english(300), pages(0), tagger=capitals), tmp_path / "in"
    landing.mkdir()

    def night(number, change=None):
        rows = pages(number, change).to_pylist()
        (landing / f"{number}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in rows))
        flags = {"once": True, "settle_seconds": 0, "fail_on_findings": True}
        return dat_spark.stream(model, landing, tmp_path / "out", tagger=capitals, **flags)

    def page():
        return (tmp_path / "out/report.html").read_text()

    first = night(1)
    assert first["findings"] == []
    assert first["estimated_f1_low"] < first["estimated_f1"]
    assert "is in its first run" in page()

    # The job dies once the batch is committed and counted, before it has reported.
    with monkeypatch.context() as patch:
        patch.setattr(DriftWatch, "_report", Mock(side_effect=OSError("killed")))
        with pytest.raises(Exception, match="killed"):
            night(2, lambda text: "")
    with pytest.raises(ThresholdError, match="empty pages") as raised:
        night(2, lambda text: "")
    given = {"model": model, "tagger": capitals, "output": tmp_path / "alone"}
    rows = dat_spark.measure_divergence(
        landing / "1.jsonl", {"stream": landing / "2.jsonl"}, **given
    )
    assert found_in(tmp_path / "out") == found_in(tmp_path / "alone")
    assert ("empty pages", "stream", HOST) in found_in(tmp_path / "out")
    [estimate] = [row["value"] for row in rows.to_pylist() if row["measure"] == "estimated_f1"]
    assert raised.value.summary["estimated_f1"] == estimate
    assert "120</b>read" in page()

    with pytest.raises(ThresholdError):
        night(3, lambda text: "")
    assert "Found in every run since" in page()
