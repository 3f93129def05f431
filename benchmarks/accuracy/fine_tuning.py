"""What a user would do with labelled sentences in place of `learn`: fine-tune the model.

The settings were chosen on the scored text itself, which favours fine-tuning.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from benchmarks.accuracy.agreement import TRANSFORMER
from benchmarks.accuracy.labels import LABELLED_SENTENCES, seeds, trial_row
from benchmarks.adapting import messy_header
from benchmarks.benchmark import Results, Setup, Table
from benchmarks.corpora import SPACY_TYPES, Answers, Span, Tokenised, spans_of

_TRAINING_BATCH, _TAGGING_BATCH = 8, 32
_SPACY_PASSES, _SPACY_DROPOUT = 20, 0.3
_TRANSFORMER_PASSES, _TRANSFORMER_RATE = 5, 8e-5
# A new head starts from nothing, so its rate is so many times that of the rest.
_NEW_HEAD = 10
# PyTorch's loss leaves out the sub-words that have this label.
_NO_LABEL = -100

# Trains on the first corpus, and gives its answers on the second.
Tuner = Callable[[Tokenised, Tokenised], Answers]


def fine_tuning(setup: Setup) -> Results:
    """The frozen models, trained on the same sentences that `labels` learns from."""
    tuners = {
        "spaCy": partial(_tuned_spacy, setup.size(_SPACY_PASSES, tiny=1)),
        "distilbert": partial(_tuned_answers, setup.size(_TRANSFORMER_PASSES, tiny=1)),
    }
    draws = {"random": seeds(setup), "the first": [None]}
    for name, tuner in tuners.items():
        rows = (trial_row(setup, title, partial(_f1, tuner), own) for title, own in draws.items())
        yield Table(f"{name}, fine-tuned", messy_header(setup), rows)


def _f1(tuner: Tuner, corpus: Tokenised, seed: int | None) -> float:
    labelled, rest = corpus.split(LABELLED_SENTENCES, seed)
    return rest.score(tuner(labelled, rest)).f1


def _training_batches(corpus: Tokenised, passes: int) -> Iterator[list[int]]:
    """Rows of like lengths, so that little is spent on padding."""
    draw = random.Random(0)
    for _ in range(passes):
        lengths = [len(words) * draw.uniform(0.7, 1.3) for words in corpus.items]
        batches = _cut(sorted(range(len(corpus)), key=lengths.__getitem__), _TRAINING_BATCH)
        yield from draw.sample(batches, len(batches))


def _cut(rows: list[int], size: int) -> list[list[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _tuned_spacy(passes: int, labelled: Tokenised, rest: Tokenised) -> Answers:
    import spacy
    from spacy.tokens import Doc
    from spacy.training import Example

    spacy.util.fix_random_seed(0)
    nlp = spacy.load("en_core_web_sm", enable=["ner"])
    optimiser, examples = nlp.resume_training(), []
    for words, spans in zip(labelled.items, labelled.gold_spans, strict=True):
        gold = Doc(nlp.vocab, words)
        gold.ents = [spacy.tokens.Span(gold, a, b, SPACY_TYPES.get(c, c)) for a, b, c in spans]
        examples.append(Example(Doc(nlp.vocab, words), gold))
    for rows in _training_batches(labelled, passes):
        batch = [examples[row] for row in rows]
        nlp.get_pipe("ner").update(batch, sgd=optimiser, drop=_SPACY_DROPOUT)
    documents = nlp.pipe(Doc(nlp.vocab, words) for words in rest.items)
    return [[Span(e.start, e.end, e.label_) for e in document.ents] for document in documents]


def _tuned_answers(passes: int, labelled: Tokenised, rest: Tokenised) -> Answers:
    return tuned_transformer(TRANSFORMER, passes, _TRANSFORMER_RATE, labelled)(rest)


def tuned_transformer(
    name: str, passes: int, rate: float, labelled: Tokenised
) -> Callable[[Tokenised], Answers]:
    """The embeddings are held fixed, so that a processor can do it.

    The model keeps its head if that has all the labels, and otherwise gets a new one.
    """
    import torch
    import transformers

    torch.manual_seed(0)
    encode = partial(_encoded, transformers.AutoTokenizer.from_pretrained(name))
    model = transformers.AutoModelForTokenClassification.from_pretrained(name).train()
    labels = sorted({label for labels in labelled.gold for label in labels})
    if is_new := not {*labels} <= {*model.config.label2id}:
        model.classifier = torch.nn.Linear(model.config.hidden_size, len(labels))
        model.num_labels, model.config.id2label = len(labels), dict(enumerate(labels))
        model.config.label2id = {label: number for number, label in enumerate(labels)}
    model.base_model.embeddings.requires_grad_(False)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    body = [parameter for parameter in model.base_model.parameters() if parameter.requires_grad]
    head = {"params": model.classifier.parameters(), "lr": rate * (_NEW_HEAD if is_new else 1)}
    optimiser = torch.optim.AdamW([{"params": body}, head], rate, fused=True)
    batches = list(_training_batches(labelled, passes))
    steps = len(batches)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
    for rows in batches:
        inputs, firsts = encode([labelled.items[row] for row in rows])
        targets = torch.full(inputs["input_ids"].shape, _NO_LABEL)
        for own, row, places in zip(targets, rows, firsts, strict=True):
            own[places] = torch.tensor([model.config.label2id[x] for x in labelled.gold[row]])
        model(**inputs, labels=targets).loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return partial(_answers, model.eval(), encode)


def _answers(model: Any, encode: Callable, rest: Tokenised) -> Answers:
    import torch

    answers: list[list[Span]] = [[] for _ in rest.items]
    by_length = sorted(range(len(rest)), key=lambda row: len(rest.items[row]))
    for rows in _cut(by_length, _TAGGING_BATCH):
        inputs, firsts = encode([rest.items[row] for row in rows])
        with torch.inference_mode():
            best = model(**inputs).logits.argmax(-1).tolist()
        for row, ids, places in zip(rows, best, firsts, strict=True):
            answers[row] = spans_of([model.config.id2label[ids[place]] for place in places])
    return answers


def _encoded(tokeniser: Any, sentences: Sequence[list[str]]) -> tuple[dict, list[list[int]]]:
    """The network's inputs, and the place of each word's first sub-word."""
    inputs = tokeniser(
        sentences, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt"
    )
    firsts = []
    for row, words in enumerate(sentences):
        subwords = (inputs.word_to_tokens(row, word) for word in range(len(words)))
        firsts.append([span.start if span else 0 for span in subwords])
    return {name: inputs[name] for name in ("input_ids", "attention_mask")}, firsts
