"""What a user would do with 200 labelled sentences in place of `learn`: fine-tune the model.

    python benchmarks/fine_tuning.py spacy|distilbert [SEED...] [--rate R] [--passes N]

The SEED `first` labels the first sentences. The flags are for distilbert. Settings are chosen on
the scored text itself, which favours fine-tuning. distilbert is trained in mixed precision.
"""

import argparse
import importlib
import random
import sys
from collections.abc import Iterator
from functools import partial
from statistics import fmean

from harness import print_table
from labelled_corpora import MESSY, frozen_models

few_labels = importlib.import_module("few_labels")

_BATCH = 8
_SPACY_TYPES = {"PER": "PERSON", "LOC": "GPE", "MISC": "PRODUCT"}


def batches(items: list, draw: random.Random) -> list[list]:
    """Of like lengths, so that little is spent on padding."""
    items = sorted(items, key=lambda item: len(item) * draw.uniform(0.7, 1.3))
    groups = [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    return draw.sample(groups, len(groups))


def spacy_tuned(labelled: list, words: list[list[str]]) -> Iterator[tuple[int, list]]:
    import spacy
    from spacy.tokens import Doc, Span
    from spacy.training import Example

    spacy.util.fix_random_seed(0)
    nlp, draw = spacy.load(frozen_models.MODELS["spacy"], enable=["ner"]), random.Random(0)
    optimiser, examples = nlp.resume_training(), []
    for sentence in labelled:
        tokens, labels = map(list, zip(*sentence, strict=True))
        gold = Doc(nlp.vocab, tokens)
        spans = frozen_models._spans(labels)
        gold.ents = [Span(gold, a, b, _SPACY_TYPES.get(kind, kind)) for a, b, kind in spans]
        examples.append(Example(Doc(nlp.vocab, tokens), gold))
    for passes in range(1, 21):
        for batch in batches(examples, draw):
            nlp.get_pipe("ner").update(batch, sgd=optimiser, drop=0.3)
        if passes in (10, 20):
            documents = nlp.pipe(Doc(nlp.vocab, tokens) for tokens in words)
            yield (
                passes,
                [[f"{t.ent_iob_}-{t.ent_type_}".rstrip("-") for t in d] for d in documents],
            )


def distilbert_tuned(
    labelled: list, words: list[list[str]], rate: float, passes: int
) -> Iterator[tuple[int, list]]:
    import torch
    import transformers

    torch.manual_seed(0)
    name, draw = frozen_models.MODELS["distilbert"], random.Random(0)
    tokeniser = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForTokenClassification.from_pretrained(name).train()
    model.distilbert.embeddings.requires_grad_(False)
    optimiser = torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], rate, fused=True
    )
    steps = passes * -(-len(labelled) // _BATCH)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, steps // 10, steps)

    def encoded(sentences: list[list[str]]) -> tuple[dict, list[list[int]]]:
        """The inputs, and the place of each word's first sub-word."""
        inputs = tokeniser(
            sentences, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt"
        )
        ranges = (
            [inputs.word_to_tokens(row, word) for word in range(len(own))]
            for row, own in enumerate(sentences)
        )
        return {key: inputs[key] for key in ("input_ids", "attention_mask")}, [
            [r.start if r else 0 for r in own] for own in ranges
        ]

    for batch in (batch for _ in range(passes) for batch in batches(labelled, draw)):
        inputs, places = encoded([[word for word, _ in sentence] for sentence in batch])
        targets = torch.full(inputs["input_ids"].shape, -100)
        for row, sentence in enumerate(batch):
            targets[row, places[row]] = torch.tensor(
                [model.config.label2id[label] for _, label in sentence]
            )
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(**inputs, labels=targets).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step(), schedule.step(), optimiser.zero_grad()
    model.eval().to(torch.bfloat16)
    order, answers = sorted(range(len(words)), key=lambda row: len(words[row])), {}
    for rows in (order[start : start + 32] for start in range(0, len(order), 32)):
        inputs, places = encoded([words[row] for row in rows])
        with torch.inference_mode():
            best = model(**inputs).logits.argmax(-1).tolist()
        for row, ids, own in zip(rows, best, places, strict=True):
            answers[row] = [model.config.id2label[ids[place]] for place in own]
    yield passes, [answers[row] for row in range(len(words))]


def rows(tuned, seeds: list[str]) -> Iterator[list]:
    for seed in seeds:
        scores: dict[int, list[float]] = {}
        for corpus in MESSY:
            labelled, rest = few_labels.split(
                corpus.gold, seed=None if seed == "first" else int(seed)
            )
            for passes, answers in tuned(labelled, [[word for word, _ in s] for s in rest]):
                scores.setdefault(passes, []).append(frozen_models.score(rest, answers)[2])
                print(corpus, passes, f"{scores[passes][-1]:.1f}", file=sys.stderr)
        for passes, own in scores.items():
            others = [f1 for corpus, f1 in zip(MESSY, own, strict=True) if str(corpus) != "loans"]
            yield [f"seed {seed}, {passes} passes", *own, fmean(own), fmean(others)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model", choices=["spacy", "distilbert"])
    parser.add_argument("seeds", nargs="*", default=["0", "1", "2", "first"])
    parser.add_argument("--rate", type=float, default=8e-5)
    parser.add_argument("--passes", type=int, default=5)
    given = parser.parse_args()
    distilbert = partial(distilbert_tuned, rate=given.rate, passes=given.passes)
    tuned = spacy_tuned if given.model == "spacy" else distilbert
    header = ["", *map(str, MESSY), "mean", "without loans"]
    print_table(f"{given.model}, fine-tuned", header, rows(tuned, given.seeds))
