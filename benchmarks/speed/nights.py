"""What the findings and the estimate of F1 add to a night's run of `stream`."""

import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import dat_spark
from benchmarks.accuracy.findings import documents_of
from benchmarks.benchmark import Results, Setup, Table, Target
from benchmarks.speed.timing import wall_seconds

# No flag turns them off, so the time inside these is set against the rest of the same run.
_ADDED = ("count_traits", "Night.of", "Estimator.of", "Periods.save")


def findings_cost(setup: Setup) -> Results:
    """After a sound night, one of news with a large host in lower case, tagged by spaCy."""
    news, folder = documents_of(setup)[-1], setup.new_folder()
    every, spent = list(range(len(news.texts))), dict.fromkeys(_ADDED, 0.0)
    usual = news.table(every[: len(every) // 8], None, ())
    model = dat_spark.learn(None, usual, tagger=setup.spacy)
    (folder / "in").mkdir()

    def night(name: str, rows: Any) -> None:
        lines = (f"{json.dumps(row)}\n" for row in rows.to_pylist())
        (folder / "in" / f"{name}.jsonl").write_text("".join(lines))
        dat_spark.stream(model, folder / "in", folder / "out", once=True, settle_seconds=0)

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started, result = time.perf_counter(), function(*arguments)
            spent[name] += time.perf_counter() - started
            return result

        return call

    night("usual", usual)
    with ExitStack() as patches:
        for name in _ADDED:
            place = f"dat_spark.workflows.stream.report.{name}"
            patches.enter_context(patch(place, timed(name, resolve_name(place))))
        total = wall_seconds(lambda: night("broken", news.table(every, "lower case", every[::4])))
    yield Table("Seconds", ["", "seconds"], [["the whole run", total], *spent.items()])
    added = sum(spent.values())
    yield Target(
        "the run with findings and the estimate, over the rest", total / (total - added), 1.1
    )
