"""Frozen models behind a server on loopback, as a user of `from_texts` has them."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any
from urllib.request import urlopen

import dat_spark
from benchmarks.adapting import no_adaptation

# For each text, dicts with a start, an end, a label and a score.
Finder = Callable[[list[str]], list[list[dict[str, Any]]]]

# A transformer's pipeline reads a long text in windows that share so many sub-words.
_STRIDE = 64
_BEAM_WIDTH = 16


@contextmanager
def served(find: Finder) -> Iterator[Finder]:
    """Gives a function that calls `find` through HTTP. Spark's workers can import it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = json.dumps(find(texts), default=float).encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_: Any) -> None:
            """A line for each request would bury the tables."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield partial(_posted, f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


def _posted(url: str, texts: list[str]) -> Any:
    with urlopen(url, json.dumps(texts).encode()) as response:
        return json.load(response)


@cache
def finders_of(spec: str) -> dict[str, Finder]:
    """The ways in which a service may run the model, by the scores that it then gives."""
    scored: dict[str, Finder] = {"with scores": dat_spark.pipeline(no_adaptation(), spec)}
    if "dslim/" in spec:
        from transformers import pipeline

        name = spec.rpartition(":")[2]
        scored["with scores"] = pipeline(
            "token-classification", name, aggregation_strategy="first", stride=_STRIDE
        )
    if "_core_" in spec:
        import spacy

        scored["with a beam's scores"] = partial(_by_beam, spacy.load(spec))
    finders = {title: remembering(find) for title, find in scored.items()}
    return finders | {"with no scores": partial(_without_scores, finders["with scores"])}


def remembering(find: Finder) -> Finder:
    """It works out each text's answer once in a run, however many clients ask for it."""
    known: dict[str, list[dict[str, Any]]] = {}

    def answer(texts: list[str]) -> list[list[dict[str, Any]]]:
        if new := [text for text in texts if text not in known]:
            known.update(zip(new, find(new), strict=True))
        return [known[text] for text in texts]

    return answer


def _without_scores(find: Finder, texts: list[str]) -> list[list[dict[str, Any]]]:
    return [[span | {"score": None, "confidence": None} for span in own] for own in find(texts)]


def _by_beam(pipeline: Any, texts: list[str]) -> list[list[dict[str, Any]]]:
    """Each entity gets its share of a beam search, which is the usual recipe, and a poor score."""
    recogniser = pipeline.get_pipe("ner")
    beams = recogniser.beam_parse(list(map(pipeline.make_doc, texts)), beam_width=_BEAM_WIDTH)
    return [
        [
            {"start": e.start_char, "end": e.end_char, "label": e.label_}
            | {"score": scores.get((e.start, e.end, e.label_), 0.0)}
            for e in document.ents
        ]
        for document, scores in zip(
            pipeline.pipe(texts), recogniser.scored_ents(beams), strict=True
        )
    ]
