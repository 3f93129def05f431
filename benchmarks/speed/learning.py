"""Learning and translating in one process, against the CRF that is being adapted."""

import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial

from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.crf import FrozenCrf
from benchmarks.domain_pairs import PAPER, across_domains
from benchmarks.speed.timing import best_times, run_command

_METHODS = {"pooled": {"method": "pooled"}, "paper": PAPER}
_LEARN_AND_TRANSLATE = """
import dat_spark
target = dat_spark.read({target!r})
dat_spark.learn(dat_spark.read({source!r}), target, **{settings!r}).translate(target["tokens"])
"""


def learning(setup: Setup) -> Results:
    """`pooled` and `paper` on the gene pairs, against training the CRF and tagging with it."""
    learning_times, applying_times = Counter[str](), Counter[str]()
    for pair in across_domains(setup, "genes"):
        [source], words = pair.sources, pair.target.text["tokens"].combine_chunks()
        learners = {name: partial(pair.learn, **settings) for name, settings in _METHODS.items()}
        training = {"the CRF": partial(FrozenCrf, source.items, source.gold)}
        learning_times.update(best_times(training | learners, turns=1))
        translators = {name: partial(learn().translate, words) for name, learn in learners.items()}
        tagging = {"the CRF": partial(pair.crf, pair.target.items)}
        applying_times.update(best_times(tagging | translators, turns=3))

    def rows(times: Counter[str]) -> Iterator[Row]:
        return ([name, seconds, times["the CRF"] / seconds] for name, seconds in times.items())

    header = ["", "seconds", "times as fast"]
    yield Table("Training, or learning", header, rows(learning_times))
    yield Table("Tagging, or translating", header, rows(applying_times))


def learning_memory(setup: Setup) -> Results:
    """The memory of a new process that learns from mouse to human genes, and translates."""
    source, target = (str(setup.corpora / f"genes/{name}/a.conll") for name in ("mouse", "human"))

    def row(method: str) -> Row:
        program = _LEARN_AND_TRANSLATE.format(
            source=source, target=target, settings=_METHODS[method]
        )
        usage = run_command([sys.executable, "-c", program], setup.scratch, with_memory=True)
        return [method, round(usage.megabytes)]

    yield Table("Peak memory", ["", "MB"], map(row, _METHODS))
