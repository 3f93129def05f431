"""The page of `assess`, and its sentences to label in the forms that annotation tools read."""

import json
from typing import Any

import pyarrow as pa

from dat_spark.adaptation.parts.repair.findings import FAULTS
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.text.labels import entity_spans
from dat_spark.evaluation.assess.assessment import Assessment
from dat_spark.evaluation.assess.estimates import Estimate
from dat_spark.reports.page import render


def assessment_page(assessment: Assessment) -> str:
    return render(
        "assessment.html",
        "The frozen model on this text",
        assessment=assessment,
        faults=FAULTS,
        estimate_rows=estimate_rows(assessment),
    )


def estimate_rows(assessment: Assessment) -> list[list[str]]:
    """A side's name, then its precision, recall and F1."""

    def cell(estimate: Estimate, sign: str = "") -> str:
        return f"{estimate.value:{sign}.1f} ({estimate.low:{sign}.1f} to {estimate.high:{sign}.1f})"

    if (estimates := assessment.estimates) is None:
        return []
    sides = {"frozen model": estimates.before, "with the adaptation": estimates.after}
    rows = [[name, *map(cell, (s.precision, s.recall, s.f1))] for name, s in sides.items() if s]
    return rows + ([["gain", "", "", cell(estimates.gain, "+")]] if estimates.gain else [])


def label_studio_tasks(to_label: pa.Table) -> str:
    """With the answers as predictions, named as in Label Studio's template for entities."""
    labels = to_label["labels"].to_pylist()
    tasks = [_task(Batch(to_label[row : row + 1]), labels[row]) for row in range(len(labels))]
    return json.dumps(tasks, ensure_ascii=False, indent=1)


def _task(sentence: Batch, labels: list[str]) -> dict[str, Any]:
    origin, results = int(sentence.starts[0]), []
    text = sentence.text[origin : sentence.ends[-1]]
    for first, stop, kind in sorted(entity_spans(labels)):
        start, end = int(sentence.starts[first]) - origin, int(sentence.ends[stop - 1]) - origin
        value = {"start": start, "end": end, "text": text[start:end], "labels": [kind]}
        results.append({"from_name": "label", "to_name": "text", "type": "labels", "value": value})
    prediction = {"model_version": "frozen model", "result": results}
    return {"data": {"text": text}, "predictions": [prediction]}
