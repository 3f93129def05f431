"""`dat-spark inspect`"""

import json
from typing import Annotated, Any

import typer

from dat_spark.cli.flags import Conf, ModelPath, Overwrite

_EVIDENCE_LINES = 3


def inspect(
    model: ModelPath,
    word: Annotated[str | None, typer.Option(help="A word of either domain.")] = None,
    sentence: Annotated[str | None, typer.Option(help="Tokens with spaces between them.")] = None,
    tagger: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="The frozen model, to see why a label won. Repeats."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Candidates shown for each word.")] = 3,
    rows: Annotated[int, typer.Option(min=1, help="Source words shown in the overview.")] = 15,
    arpa: Annotated[
        str | None, typer.Option(metavar="FILE", help="Export the language model to this file.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    conf: Conf = None,
) -> None:
    """Show what a model has learned, or why it rewrites a word or a sentence as it does."""
    from dat_spark.workflows.inspect import inspect

    found = inspect(
        model,
        word=word,
        sentence=sentence,
        tagger=tagger,
        top=top,
        rows=rows,
        arpa=arpa,
        overwrite=overwrite,
    )
    if as_json:
        print(json.dumps(found))
    else:
        _show(found)


def _show(found: dict[str, Any]) -> None:
    from dat_spark.cli.terminal import plain, show_table

    if "translation" in found:
        rows = [
            (
                row["target"],
                row["source"] + (" *" if row["chosen"] else ""),
                row["score"],
                "\n".join(row["evidence"][:_EVIDENCE_LINES]),
            )
            for row in found["candidates"]
        ]
        title = "Translation: " + " ".join(found["translation"])
        show_table(["word", "candidate (* chosen)", "score", "evidence"], rows, title)
        views = [
            (view["name"], view["weight"], " ".join(view["tokens"])) for view in found["views"]
        ]
        show_table(["view", "weight", "what the frozen model is shown"], views)
        if spans := found.get("spans"):
            scores = [[s["text"], s["type"], *s["scores"].values(), s["outcome"]] for s in spans]
            show_table(["span", "type", *spans[0]["scores"], "outcome"], scores)
    else:
        from dat_spark.adaptation.settings import Settings, methods_with

        of_other_methods = {
            name
            for name in Settings.model_fields
            if found["model"]["method"] not in methods_with(name)
        }
        about = [(k, v) for k, v in found["model"].items() if k not in of_other_methods]
        single = [(k, v) for k, v in about if v is not None and not isinstance(v, list | dict)]
        show_table(["model", ""], single)
    if "stands_in_for" in found:
        pairs = [
            (source, ", ".join(f"{target} ({plain(share)})" for target, share in targets))
            for source, targets in found["stands_in_for"].items()
        ]
        show_table(["source word", "target words, with P(target | source)"], pairs)
    if found.get("patterns"):
        show_table(
            ["pattern", "type"], [(row["pattern"], row["type"]) for row in found["patterns"]]
        )
    if found.get("control"):
        rules = [list(rule.values()) for rule in found["control"]]
        show_table(["rule", "word", "replacement"], rules, "Control lists")
