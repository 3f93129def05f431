"""`dat-spark inspect`"""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dat_spark.cli.flags import Conf, ModelPath

if TYPE_CHECKING:
    from dat_spark.adaptation.model import Model

_EVIDENCE_LINES = 3


def inspect(
    model: ModelPath,
    word: Annotated[str | None, typer.Option(help="A word of either domain.")] = None,
    sentence: Annotated[str | None, typer.Option(help="Tokens with spaces between them.")] = None,
    top: Annotated[int, typer.Option(min=1, help="Candidates shown for each word.")] = 3,
    rows: Annotated[int, typer.Option(min=1, help="Source words shown in the overview.")] = 15,
    arpa: Annotated[
        str | None, typer.Option(metavar="FILE", help="Export the language model to this file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    conf: Conf = None,
) -> None:
    """Show what a model has learned, or why it rewrites a word or a sentence as it does."""
    from dat_spark.adaptation.inspection import candidates, likeliest_targets, targets_of
    from dat_spark.api import load
    from dat_spark.lm.arpa import write_arpa

    loaded = load(model)
    if arpa is not None:
        write_arpa(loaded.language_model, arpa)
    found: dict[str, Any] = {"model": _description(loaded)}
    if words := (sentence or word or "").split():
        found["translation"] = loaded.translate([words])[0]
        found["candidates"] = candidates(loaded, words, top).to_pylist()
        if word is not None and (targets := targets_of(loaded, word, top)):
            found["stands_in_for"] = {word: targets}
    else:
        found["stands_in_for"] = likeliest_targets(loaded, rows, top)
        found["control"] = loaded.control.to_pylist()
    if as_json:
        print(json.dumps(found))
    else:
        _show(found)


def _description(model: "Model") -> dict[str, Any]:
    about = {"id": model.id, "tokenisation": model.tokenisation, "word_pairs": len(model.table)}
    return about | model.settings.model_dump() | model.facts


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
    else:
        about = found["model"].items()
        single = [(k, v) for k, v in about if v is not None and not isinstance(v, list | dict)]
        show_table(["model", ""], single)
    if "stands_in_for" in found:
        pairs = [
            (source, ", ".join(f"{target} ({plain(share)})" for target, share in targets))
            for source, targets in found["stands_in_for"].items()
        ]
        show_table(["source word", "target words, with P(target | source)"], pairs)
    if found.get("control"):
        rules = [list(rule.values()) for rule in found["control"]]
        show_table(["rule", "word", "replacement"], rules, "Control lists")
