"""With a model that rewrites nothing, how far `tag` gives the frozen model's own entities.

    python benchmarks/agreement.py [STEP]

The transformer reads every STEP-th document, of those that it can take in one pass.
"""

import sys

import spacy
import torch
import transformers
from harness import print_table
from labelled_corpora import RAW, SPACY

from dat_spark.corpus.text.labels import entity_spans

NAME = "dslim/distilbert-NER"


def by_spacy(pipeline, text: str) -> list[tuple[int, int, str]]:
    return [
        (e.end_char - len(e.text.lstrip()), e.start_char + len(e.text.rstrip()), e.label_)
        for e in pipeline(text).ents
    ]


def in_one_pass(network, tokeniser, text: str) -> list[tuple[int, int, str]] | None:
    """A word has the label of its first sub-word."""
    encoding = tokeniser(text, return_tensors="pt", verbose=False)
    if encoding["input_ids"].shape[1] > network.config.max_position_embeddings:
        return None
    with torch.no_grad():
        best = network(input_ids=encoding["input_ids"]).logits[0].argmax(1).tolist()
    words = sorted(set(encoding.word_ids()) - {None})
    labels = [network.config.id2label[best[encoding.word_to_tokens(w).start]] for w in words]
    return [
        (encoding.word_to_chars(words[a]).start, encoding.word_to_chars(words[b - 1]).end, kind)
        for a, b, kind in entity_spans(labels)
    ]


def main(step: int) -> None:
    pipeline, tokeniser = spacy.load(SPACY), transformers.AutoTokenizer.from_pretrained(NAME)
    network, rows = transformers.AutoModelForTokenClassification.from_pretrained(NAME), []
    for name, every, library in (
        (SPACY, 1, lambda text: by_spacy(pipeline, text)),
        (NAME, step, lambda text: in_one_pass(network, tokeniser, text)),
    ):
        for whole in RAW:
            corpus = type(whole)(whole.path)
            vars(corpus)["gold"] = whole.gold[::every]
            sides = corpus.answers(None, name), [library(document.text) for document in corpus.gold]
            read = [row for row, spans in enumerate(sides[1]) if spans is not None]
            ours, theirs = ({(row, span) for row in read for span in side[row]} for side in sides)
            rows.append(
                [name, corpus, len(ours | theirs), f"{len(ours & theirs) / len(ours | theirs):.2%}"]
            )
    print_table("Agreement", ["frozen model", "corpus", "entities of either", "of both"], rows)


if __name__ == "__main__":
    main(int((*sys.argv[1:], 1)[0]))
