"""`dat-spark evaluate`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.cli.flags import ModelPath, Overwrite
from dat_spark.errors import ConfigError

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob
    from dat_spark.evaluation.before_after import Evaluation
    from dat_spark.frozen.protocol import Tagger


@job_command
def evaluate(
    job: "CommandJob",
    model: ModelPath,
    input: Annotated[
        list[str], typer.Option(metavar="PATH", help="Labelled target text. Repeats.")
    ],
    tagger: Annotated[str | None, typer.Option(metavar="SPEC", help="The frozen model.")] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="With no --tagger, train the built-in CRF on this."),
    ] = None,
    save_tagger: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep that CRF, for use as --tagger.")
    ] = None,
    overwrite: Overwrite = False,
    seed: Annotated[int, typer.Option(min=0, help="Of the bootstrap.")] = 0,
    examples: Annotated[int, typer.Option(min=0, help="Of what was fixed and broken.")] = 5,
) -> Summary:
    """Score a frozen model on labelled text, before and after translation."""
    from dat_spark.api import load
    from dat_spark.evaluation.before_after import Evaluation, predictions

    loaded = load(model)
    job.expect([*input, *(source or [])])
    frozen = frozen_model(job, tagger, source, save_tagger, overwrite)
    evaluation = Evaluation.of(predictions(loaded, job.read(input, "gold"), frozen), seed, examples)
    job.run.set_tag("model_id", loaded.id)
    for side, scores in (
        ("before", evaluation.before_by_type),
        ("after", evaluation.after_by_type),
    ):
        job.run.log_metrics({f"f1_{side}_by_type/{kind}": s.f1 for kind, s in scores.items()})
    if not job.flags.json:
        show_evaluation(evaluation)
    return summary_of(evaluation) | {"details": asdict(evaluation)}


def frozen_model(
    job: "CommandJob",
    tagger: str | None,
    source: list[str] | None,
    save_at: str | None = None,
    overwrite: bool = False,
) -> "Tagger":
    import pyarrow as pa

    from dat_spark._util.progress import report
    from dat_spark.frozen.crf import FORMAT, Crf
    from dat_spark.frozen.specs import load_tagger

    if tagger is not None:
        return load_tagger(tagger)
    if not source:
        raise ConfigError("name the frozen model with --tagger, or --source to train a CRF on")
    if save_at is not None:
        FORMAT.require_free(save_at, overwrite)
    corpora = [job.read(path, "source").collect() for path in source]
    report("Training the built-in CRF on the source")
    crf = Crf.train(pa.concat_tables(corpora, promote_options="permissive"))
    if save_at is not None:
        crf.save(save_at, overwrite)
    return crf


def summary_of(evaluation: "Evaluation") -> Summary:
    return {
        f"{evaluation.metric}_before": evaluation.before.f1,
        f"{evaluation.metric}_after": evaluation.after.f1,
        "gain": evaluation.gain.value,
        "gain_low": evaluation.gain.low,
        "gain_high": evaluation.gain.high,
        "p_value": evaluation.gain.p_value,
        "rewritten_share": evaluation.rewritten_share,
        "sentences": evaluation.sentences,
    }


def show_evaluation(evaluation: "Evaluation") -> None:
    from dat_spark.cli.terminal import show_table
    from dat_spark.evaluation.scores import Score

    for title, examples in (("Fixed", evaluation.fixed), ("Broken", evaluation.broken)):
        if examples:
            rows = [(e.type, e.original, e.translation) for e in examples]
            show_table(["type", "before", "after"], rows, title)
    old, new, nothing = evaluation.before_by_type, evaluation.after_by_type, Score.of(0, 0, 0)
    pairs = [(kind, old.get(kind, nothing), new.get(kind, nothing)) for kind in sorted(old | new)]
    overall = "all" if evaluation.metric == "f1" else "all (accuracy)"
    show_table(
        ["type", "gold", "precision", "recall", "F1"],
        [
            (
                kind,
                before.support,
                f"{before.precision:.1f} -> {after.precision:.1f}",
                f"{before.recall:.1f} -> {after.recall:.1f}",
                f"{before.f1:.1f} -> {after.f1:.1f}",
            )
            for kind, before, after in [*pairs, (overall, evaluation.before, evaluation.after)]
        ],
        "Before -> after translation",
    )
