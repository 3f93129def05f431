"""Keeps the answers of spaCy pipelines and transformers on disk, so that a rerun is cheap.

This is the only file of the benchmarks that reaches inside the package. The cache sits beneath the
adapters, so that `learn` and `tag` see the same frozen model as they do without it. Delete the
folder after a change to an adapter.
"""

import io
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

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
        database.execute("create table if not exists states (key text primary key, states blob)")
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
    def stored(table: str, keys: list[str]) -> dict[str, Any]:
        query = f"select * from {table} where key = ?"
        return dict(row for key in keys for row in database.execute(query, [key]))

    def store(table: str, values: dict[str, Any]) -> dict[str, Any]:
        with database:
            database.executemany(f"replace into {table} values (?, ?)", values.items())
        return values

    def look_up(adapter: Any, inputs: list) -> list:
        model = [method.__name__, adapter.prefix, adapter.name, adapter.layer, adapter.temperature]
        keys = [json.dumps([*model, given]) for given in inputs]
        found = stored("answers", keys)
        states = found if adapter.projection is None else stored("states", keys)
        if missing := {k: given for k, given in zip(keys, inputs, strict=True) if k not in states}:
            # The states are kept as they are, since each model has a projection of its own.
            whole = replace(adapter, projection=adapter.projection and protocol.Projection())
            answers = dict(zip(missing, method(whole, list(missing.values())), strict=True))
            found |= store("answers", {k: json.dumps(encode(a)) for k, a in answers.items()})
            if adapter.projection:
                states |= store("states", {k: _encode_states(a) for k, a in answers.items()})
        decoded = [decode(json.loads(found[key])) for key in keys]
        if adapter.projection is None:
            return decoded
        pairs = zip(decoded, keys, strict=True)
        return [_with_vectors(answer, states[key], adapter.projection) for answer, key in pairs]

    return look_up


def _encode_states(answer: Any) -> bytes:
    np.save(file := io.BytesIO(), getattr(answer, "answer", answer).vectors)
    return file.getvalue()


def _with_vectors(answer: Any, encoded: bytes, projection: protocol.Projection) -> Any:
    if isinstance(answer, protocol.TextAnswer):
        return answer._replace(answer=_with_vectors(answer.answer, encoded, projection))
    states, matrix = np.load(io.BytesIO(encoded)), projection.matrix
    return answer._replace(vectors=states if matrix is None else states @ matrix)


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
