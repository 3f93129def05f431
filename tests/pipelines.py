"""spaCy pipelines whose answers are known, and a short way to see what `tag` finds in a text."""

import pyarrow as pa
import pytest

import dat_spark


def ruler(names, factory="entity_ruler", **config):
    """It finds these names exactly as they are written, even with a line end between the words."""
    pipeline, patterns = pytest.importorskip("spacy").blank("en"), []
    for name, label in names.items():
        tokens = pipeline.make_doc(name)
        spaces = [[{"IS_SPACE": True, "OP": "?"}] * bool(token.whitespace_) for token in tokens]
        parts = [[{"ORTH": t.text}, *space] for t, space in zip(tokens, spaces, strict=True)]
        patterns.append({"label": label, "pattern": [step for part in parts for step in part]})
    pipeline.add_pipe(factory, config=config).add_patterns(patterns)
    return pipeline


def spans_in(model, texts, tagger):
    """For each text, its entities as start, end and label."""
    table = pa.table({"id": list(map(str, range(len(texts)))), "text": texts})
    found = [[] for _ in texts]
    for row in dat_spark.tag(model, table, tagger, entities=True).to_pylist():
        assert texts[int(row["document_id"])][row["start"] : row["end"]] == row["text"]
        found[int(row["document_id"])].append((row["start"], row["end"], row["label"]))
    return found


def names_in(model, text, tagger):
    return [(text[start:end], label) for start, end, label in spans_in(model, [text], tagger)[0]]


def own_spans(pipeline, text):
    """What spaCy itself finds, without white space at the edges."""
    return [
        (e.end_char - len(e.text.lstrip()), e.start_char + len(e.text.rstrip()), e.label_)
        for e in pipeline(text).ents
    ]
