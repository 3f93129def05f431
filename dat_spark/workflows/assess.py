"""`assess`"""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import count
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import prepared, tagger_of
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.writers import rendered
from dat_spark.errors import ConfigError, warn
from dat_spark.evaluation.assess.assessment import Assessment
from dat_spark.evaluation.assess.draw import DRAW_FILE, Draw
from dat_spark.evaluation.assess.verdict import Given, verdict_on
from dat_spark.evaluation.scores import LabelMap, Renames, Types
from dat_spark.frozen.encoders import suggested_encoder
from dat_spark.frozen.specs import specs_in
from dat_spark.io.atomic import require_free, staged
from dat_spark.io.location import Location, PathLike
from dat_spark.reports.assessment import assessment_page, label_studio_tasks
from dat_spark.workflows.runtime.corpora import Corpus, each_corpus, paths_of
from dat_spark.workflows.runtime.engine import SMALL_BYTES_TO_TAG
from dat_spark.workflows.runtime.job import Summary, running

_REPORT, _TO_LABEL = "report.html", "to_label"


def assess(
    corpus: Corpus,
    tagger: Any = None,
    model: Model | PathLike | None = None,
    gold: Corpus | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    group_by: str | None = None,
    sentences: PositiveInt = 5_000,
    to_label: PositiveInt = 200,
    seed: NonNegativeInt = 0,
    label_map: Renames = None,
    types: Types = None,
    more: bool = False,
    examples: Sequence[str] | str = (),
    **options: Any,
) -> Assessment:
    """Find out how a frozen model fares on a corpus, and which sentences to label to be sure.

    Args:
        corpus: The text that the frozen model runs on. Its own labels, if any, are not read. In
            Python, it may also be an Arrow, pandas or Spark table, or a list of lists of words.
        tagger: The frozen model, as for `dat-spark learn`. By default it is the one that `model`
            remembers.
        model: A model that `dat-spark learn` made. Its scores are then estimated too.
        gold: The file of sentences that an earlier run drew, with your corrected labels. The first
            of them are enough. A model that has learned from them is scored by cross-validation.
        output: The folder for the report and, unless `gold` is given, for the sentences to label.
        overwrite: Replace the report in `output`. Sentences to label are never replaced.
        group_by: Also give the figures for each value of this column.
        sentences: The frozen model reads a sample of about this many sentences.
        to_label: Draw this many sentences for you to label.
        seed: The seed for drawing those sentences. The draw is stored beside them, as draw.json.
        label_map: Treat two names of a type as the same, as in PERSON=PER,GPE=LOC. In Python, it
            may be a mapping.
        types: Score only these entity types. By default, all that the labelled text has are scored.
        more: Draw further sentences to add to those of `gold`, into files of their own. If `model`
            has learned from labels, they follow its doubts.
        examples: A phrase of a type that the frozen model does not mark, such as a drug's name.
            Sentences that have one are drawn more often.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> found = assess("tickets.csv", "en_core_web_sm", gold="done.conll")  # doctest: +SKIP
        >>> found.estimates.before.f1  # doctest: +SKIP
    """
    with running("assess", options, locals()) as job:
        if min(sentences, to_label) < 1:
            raise ConfigError("--sentences and --to-label must be at least 1")
        if more and gold is None:
            raise ConfigError("--more adds to the labels of --gold; give those")
        scored, loaded = LabelMap.of(label_map, types), None if model is None else job.model(model)
        job.expect([corpus, *each_corpus(gold)], small_bytes=SMALL_BYTES_TO_TAG)
        if output is not None:
            require_free(f"{output}/{_REPORT}", overwrite)
        style = loaded.tokenisation if loaded else None
        frozen, rows = tagger_of(loaded, tagger), job.read(corpus, "input", style)
        frozen, fitting = prepared(frozen, [loaded] if loaded else [], rows)
        assessment = Assessment.of(
            rows,
            frozen,
            next(iter(fitting), None),
            [job.read(each, "gold", style).collect() for each in each_corpus(gold)],
            label_map=scored,
            group_by=group_by,
            sentences=sentences,
            to_label=to_label,
            seed=seed,
            draw=None if gold is None else Draw.beside(paths_of(gold), output),
            more=more,
            examples=[examples] if isinstance(examples, str) else list(examples),
        )
        given = Given(
            paths_of(corpus) or ["TEXT"],
            specs_in(tagger) or (loaded.tagger_specs if loaded and tagger is None else ["SPEC"]),
            None if model is None else "MODEL" if isinstance(model, Model) else os.fspath(model),
            [] if gold is None else paths_of(gold) or ["LABELS"],
            os.fspath(output or "assessment"),
            [f"{old}={new}" for old, new in scored.renames.items()],
            scored.types,
            _reading_flags(job.options.reading),
            suggested_encoder(frozen),
        )
        assessment = replace(assessment, verdict=verdict_on(assessment.estimates, loaded, given))
        page = assessment_page(assessment)
        job.run.log_text(page, _REPORT)
        job.summary |= _summary(assessment)
        if output is not None:
            job.summary["report"] = _written(f"{output}/{_REPORT}", page.encode(), overwrite)
            if gold is None or more:
                name = _TO_LABEL if gold is None else _next_name(output)
                job.summary["to_label"] = _write_to_label(assessment, output, name)
    return assessment


def _reading_flags(reading: ReadOptions) -> dict[str, Any]:
    usual = asdict(ReadOptions())
    chosen = {name: value for name, value in asdict(reading).items() if value != usual[name]}
    if "label_names" in chosen:
        chosen["label_names"] = ",".join(reading.label_names)
    return {"language" if name == "languages" else name: value for name, value in chosen.items()}


def _next_name(folder: PathLike) -> str:
    names = (f"{_TO_LABEL}-{number}" for number in count(2))
    return next(name for name in names if Location.of(f"{folder}/{name}.conll").entry() is None)


def _write_to_label(assessment: Assessment, folder: PathLike, name: str) -> str:
    """A file that is there may hold the user's corrections, so it is left alone, with its draw."""
    files = {
        f"{folder}/{name}.conll": rendered(assessment.to_label, "conll", ["tokens", "labels"]),
        f"{folder}/{name}.json": label_studio_tasks(assessment.to_label).encode(),
    }
    kept = [path for path in files if Location.of(path).entry() is not None]
    for path, content in files.items():
        if path not in kept:
            _written(path, content, overwrite=False)
        elif Location.of(path).read_bytes() != content:
            warn(f"{path} is kept, as it may hold corrections; move it away to get a new draw")
    if not kept and assessment.draw is not None:
        _written(f"{folder}/{DRAW_FILE}", assessment.draw.to_json().encode(), overwrite=True)
    return next(iter(files))


def _written(path: str, content: bytes, overwrite: bool) -> str:
    with staged(path, overwrite) as draft:
        draft.write_bytes(content)
    return path


def _summary(assessment: Assessment) -> Summary:
    summary = {"found": assessment.found} | asdict(assessment.overall)
    summary["changed_by_model"] = assessment.changed_by_model
    summary["verdict"] = asdict(assessment.verdict) if assessment.verdict else None
    summary["groups"] = {
        name: asdict(diagnostics) for name, diagnostics in assessment.by_group.items()
    }
    if (estimates := assessment.estimates) is None:
        summary |= assessment.estimated_f1.measures() if assessment.estimated_f1 else {}
        return summary | {"unverified": "no score is known until sentences are labelled"}
    summary |= {"f1_before": estimates.before.f1.value, "estimates": asdict(estimates)}
    return summary | ({"f1_after": estimates.after.f1.value} if estimates.after else {})
