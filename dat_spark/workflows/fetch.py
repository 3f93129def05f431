"""`fetch`"""

from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any

from dat_spark._util.progress import quietly, report
from dat_spark.corpus.downloads import CorpusName, download
from dat_spark.frozen.crf import Crf
from dat_spark.io.location import PathLike
from dat_spark.workflows.evaluate import evaluate, summary_of
from dat_spark.workflows.learn import learn
from dat_spark.workflows.runtime.engine import ANY_SIZE
from dat_spark.workflows.runtime.job import Job, Summary, running


def fetch(
    corpus: CorpusName = "genes",
    *,
    output: PathLike | None = None,
    mirror: str | None = None,
    score: bool = True,
    **options: Any,
) -> Summary:
    """Download public corpora.

    Args:
        corpus: What to download: three corpora of gene names, or edited text in a language, which
            learn can use as its source.
        output: The folder to download into. By default it is named after `corpus`.
        mirror: Download from this address, which has a copy of the publisher's files.
        score: Adapt each gene corpus to each of the others, and print the scores.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> source = fetch("english")["source"]  # doctest: +SKIP
    """
    with running("fetch", options, locals()) as job:
        job.summary["output"] = output = corpus if output is None else output
        folders = download(corpus, output, mirror)
        if corpus != "genes":
            job.summary["source"] = str(folders[0])
        elif score:
            job.expect(small_bytes=ANY_SIZE)
            job.summary["pairs"] = pairs = _scored_pairs(job, {f.name: f for f in folders})
            job.summary |= {s: fmean(p[s] for p in pairs) for s in ("f1_before", "f1_after")}
    return job.summary


def _scored_pairs(job: Job, folders: dict[str, Path]) -> list[Summary]:
    corpora = {name: job.read(str(folder / "a.conll"), name) for name, folder in folders.items()}
    report("Training the built-in CRF on each corpus")
    taggers = {name: Crf.train(corpus.collect()) for name, corpus in corpora.items()}
    pairs = []
    for source, target in permutations(corpora, 2):
        report(f"Adapting {target} to {source}")
        with quietly():
            model = learn(corpora[source], corpora[target])
        evaluation = evaluate(model, corpora[target], taggers[source])
        pairs.append({"source": source, "target": target} | summary_of(evaluation))
    return pairs
