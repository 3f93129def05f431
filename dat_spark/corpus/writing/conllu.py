"""Sentences as CoNLL-U that the official validator and scorer accept."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import pyarrow as pa

from dat_spark.corpus.schema import UNIVERSAL_TAGS

_COMMENTS = ("mixture", "source", "model_labelled")
# A slash in an id is reserved for parallel treebanks.
_NOT_IN_AN_ID = re.compile(r"[\s/]+")


def conllu_text(batch: pa.Table, word_column: str) -> str:
    """Predictions take the place of the input's annotation. Other tags than UD's go into XPOS."""
    lines, uses = [], Counter[str]()
    for row in batch.to_pylist():
        if not row["tokens"]:
            continue
        document = _NOT_IN_AN_ID.sub("_", row["document_id"])
        name = f"{document}-{row['sentence_index'] + 1}"
        uses[name] += 1  # Several rows of a table may have one id.
        lines += [] if row["sentence_index"] else [f"# newdoc id = {_cell(row['document_id'])}"]
        lines += [f"# sent_id = {name}" + (f".{uses[name]}" if uses[name] > 1 else "")]
        lines += [*_sentence(row, word_column), ""]
    return normalize("NFC", "".join(f"{line}\n" for line in lines))


def _sentence(row: dict[str, Any], word_column: str) -> Iterator[str]:
    words = list(map(_cell, row[word_column]))
    prefix = "predicted_" if "predicted_labels" in row else ""
    tags, heads, relations = (
        row.get(prefix + name) or ["_"] * len(words) for name in ("labels", "heads", "relations")
    )
    multiwords = _multiwords(row, word_column)
    is_attached = [False] * len(words)
    if row.get("starts") and row.get("ends"):
        places = zip(row["starts"], row["ends"], strict=True)
        is_attached[:-1] = [before[1] == after[0] for before, after in pairwise(places)]

    lines, text, covered = [], [], -1
    for index, word in enumerate(words):
        misc = "_"
        if index > covered:
            covered, form = multiwords.get(index, (index, word))
            text += [form, "" if is_attached[covered] else " "]
            misc = "SpaceAfter=No" if is_attached[covered] else "_"
            if covered > index:
                lines.append("\t".join([f"{index + 1}-{covered + 1}", form, *"_" * 7, misc]))
                misc = "_"
        tag, relation = ("_".join(values[index].split()) or "_" for values in (tags, relations))
        upos, xpos = (tag, "_") if tag in UNIVERSAL_TAGS else ("_", tag)
        cells = [index + 1, word, "_", upos, xpos, "_", heads[index], relation, "_", misc]
        lines.append("\t".join(map(str, cells)))
    yield f"# text = {''.join(text).rstrip()}"
    yield from (f"# {name} = {_cell(row[name])}" for name in _COMMENTS if row.get(name) is not None)
    yield from lines


def _multiwords(row: dict[str, Any], word_column: str) -> dict[int, tuple[int, str]]:
    """The last word and the form of each, by its first word. One that was rewritten is gone."""
    found = {}
    for multiword in row.get("multiword_tokens") or ():
        first, last = multiword["first_token"], multiword["last_token"]
        is_unchanged = row[word_column][first : last + 1] == row["tokens"][first : last + 1]
        if is_unchanged and 0 <= first < last < len(row["tokens"]):
            found[first] = last, _cell(multiword["text"])
    return found


def _cell(value: object) -> str:
    return " ".join(str(value).split())
