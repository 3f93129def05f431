"""Keeps the answers of spaCy pipelines and transformers on disk, so that a rerun is cheap.

This is the only file of the benchmarks that reaches inside the package. The cache sits beneath the
adapters, so that `learn` and `tag` see the same frozen model as they do without it. Delete the
folder after a change to an adapter.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from dat_spark.frozen import protocol
from dat_spark.frozen.spacy import Spacy
from dat_spark.frozen.transformer import Transformer

Method = Callable[[Any, list], list]


@contextmanager
def cached_answers(folder: Path) -> Iterator[None]:
    """Within this context, a frozen model reads each sentence or text only once."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "answers.sqlite"
    database = sqlite3.connect(path, timeout=60, check_same_thread=False)
    with closing(database), ExitStack() as patches:
        database.execute("create table if not exists answers (key text primary key, answer text)")
        for adapter, name, encode, decode in (
            (Spacy, "__call__", list, list),
            (Spacy, "parse", list, _decode_tree),
            (Spacy, "answers", _encode_answer, _decode_answer),
            (Spacy, "text_answers", _encode_text_answer, _decode_text_answer),
            (Transformer, "answers", _encode_answer, _decode_answer),
            (Transformer, "text_answers", _encode_text_answer, _decode_text_answer),
        ):
            method = _cached(getattr(adapter, name), database, encode, decode)
            patches.enter_context(patch.object(adapter, name, method))
        yield


def _cached(
    method: Method, database: sqlite3.Connection, encode: Callable, decode: Callable
) -> Method:
    def look_up(adapter: Any, inputs: list) -> list:
        model = [method.__name__, adapter.prefix, adapter.name, adapter.layer, adapter.temperature]
        keys = [json.dumps([*model, given]) for given in inputs]
        query = "select answer from answers where key = ?"
        found = {key: row[0] for key in keys if (row := database.execute(query, [key]).fetchone())}
        if missing := {k: given for k, given in zip(keys, inputs, strict=True) if k not in found}:
            answers = method(adapter, list(missing.values()))
            new = dict(zip(missing, (json.dumps(encode(a)) for a in answers), strict=True))
            with database:
                database.executemany("replace into answers values (?, ?)", new.items())
            found |= new
        return [decode(json.loads(found[key])) for key in keys]

    return look_up


def _encode_answer(answer: Any) -> list:
    def plain(span: tuple) -> list:
        return [int(span[0]), int(span[1]), span[2]]

    scores = answer.probabilities
    return [
        answer.labels,
        None if scores is None else [[plain(span), float(p)] for span, p in scores.items()],
        list(map(plain, answer.certain)),
    ]


def _decode_answer(stored: list) -> Any:
    labels, scores, certain = stored
    return protocol.Answer(
        labels,
        None if scores is None else {protocol.Span(*span): p for span, p in scores},
        frozenset(protocol.Span(*span) for span in certain),
    )


def _decode_tree(stored: list) -> list:
    return [protocol.Parsed(*token) for token in stored]


def _encode_text_answer(answer: Any) -> list:
    starts, ends = (list(map(int, offsets)) for offsets in (answer.starts, answer.ends))
    return [starts, ends, _encode_answer(answer.answer)]


def _decode_text_answer(stored: list) -> Any:
    starts, ends, answer = stored
    return protocol.TextAnswer(starts, ends, _decode_answer(answer))
