"""`dat-spark learn`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.cli.control import Ban, Force, Never
from dat_spark.cli.flags import Overwrite

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


def _setting(help: str, default: str) -> Any:
    return typer.Option(help=help, show_default=default, rich_help_panel="Settings")


@job_command
def learn(
    job: "CommandJob",
    *,
    source: Annotated[
        list[str],
        typer.Option(metavar="PATH", help="Text like the model's training data. Repeats."),
    ],
    target: Annotated[
        str | None, typer.Option(metavar="PATH", help="The new domain. With none, adapt online.")
    ] = None,
    model: Annotated[str, typer.Option(metavar="DIR", help="Where to save the model.")],
    tagger: Annotated[
        str | None, typer.Option(metavar="SPEC", help="The frozen model, as further evidence.")
    ] = None,
    language_model: Annotated[
        Path | None, typer.Option(help="An ARPA file to use in place of the source's own model.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Where EM keeps its progress.", show_default="by the model")
    ] = None,
    overwrite: Overwrite = False,
    never: Never = None,
    force: Force = None,
    ban: Ban = None,
    method: Annotated[
        Literal["pooled", "paper"] | None, _setting("How to learn.", "pooled")
    ] = None,
    top_k: Annotated[str | None, _setting("Paper: snippets kept: auto, all or N.", "auto")] = None,
    iterations: Annotated[int | None, _setting("Paper: rounds of EM.", "15")] = None,
    snippet_length: Annotated[int | None, _setting("Paper: words in a snippet.", "3")] = None,
    context_words: Annotated[int | None, _setting("Paper: words on each side.", "1")] = None,
    min_confidence: Annotated[
        float | None, _setting("Pooled: the chance that a rewrite needs.", "0.5")
    ] = None,
    tagger_sentences: Annotated[
        int | None, _setting("Pooled: sentences of each corpus for the tagger.", "5000")
    ] = None,
    beam: Annotated[int | None, _setting("Hypotheses that the decoder keeps.", "25")] = None,
    pivot_min_count: Annotated[
        int | None, _setting("Occurrences that a pivot needs on each side.", "by method")
    ] = None,
    pivot_max_ratio: Annotated[
        float | None, _setting("How far a pivot's two frequencies may differ.", "by method")
    ] = None,
) -> Summary:
    """Learn how to rewrite a target domain in the words of a source."""
    given = locals()
    import shutil

    from dat_spark._util.progress import report
    from dat_spark.adaptation.control_lists import read_control
    from dat_spark.adaptation.learning import learn_model
    from dat_spark.adaptation.model import FORMAT
    from dat_spark.adaptation.rewriter import Task
    from dat_spark.adaptation.settings import Settings
    from dat_spark.adaptation.styles import style_of
    from dat_spark.evaluation.crf import judge
    from dat_spark.frozen.specs import load_tagger
    from dat_spark.io.atomic import local_path
    from dat_spark.lm.arpa import read_arpa
    from dat_spark.tracking.pyfunc import log_model

    settings = Settings.of(
        **{n: given[n] for n in Settings.model_fields if given.get(n) is not None}
    )
    control = read_control(never, force, ban, job.read_options().encoding)
    FORMAT.require_free(model, overwrite)
    job.expect([*source, *filter(None, [target])])
    job.in_process |= target is None and job.flags.master is None
    own_checkpoint = local_path(model).with_name(f".{local_path(model).name}.checkpoint")
    frozen = None if tagger is None else load_tagger(tagger)
    imported = None if language_model is None else read_arpa(language_model)

    sources = [job.read(path, "source") for path in source]
    style = job.options.tokenisation or style_of(sources[0])
    rows = None if target is None else job.read(target, "target", style)
    job.run.log_parameters({k: v for k, v in settings.model_dump().items() if given.get(k) is None})
    report(f"Learning by the {settings.method} method")
    task = Task(sources, rows, settings, judge, frozen, imported, checkpoint or own_checkpoint)
    learned = learn_model(task, style).with_control(control)
    learned.save(model, overwrite)
    shutil.rmtree(own_checkpoint, ignore_errors=True)
    log_model(job.run, learned)
    return {
        "model": model,
        "model_id": learned.id,
        "word_pairs": len(learned.table),
    } | learned.facts
