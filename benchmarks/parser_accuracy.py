"""Our tagger and parser against UDPipe 1, trained on the same treebank, on gold tokens.

python benchmarks/parser_accuracy.py [--cache DIR] [TREEBANK...]
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import CORPORA
from udpipe_baseline import DEFAULT_CACHE, trained_model
from ufal import udpipe

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.mixture.parser.mixer import Mixer
from dat_spark.mixture.training.scoring import METRICS, score_mixtures
from dat_spark.mixture.training.sources import train_models

TREEBANKS = CORPORA / "treebanks"


def our_scores(name: str, test: pa.Table) -> list[float]:
    engine = LocalDataset.of(test)
    models = train_models(engine, {name: dat_spark.read(TREEBANKS / name / "train.conllu.gz")})
    scores = score_mixtures(engine, Mixer(models.values()), np.ones((1, 1)), {name: test})
    return [scores[metric].item() for metric in METRICS]


def udpipe_scores(path: Path, test: pa.Table) -> list[float]:
    model, hits = udpipe.Model.load(str(path)), []
    for gold in test.to_pylist():
        sentence = udpipe.Sentence()
        for token in gold["tokens"]:
            sentence.addWord(token)
        model.tag(sentence, model.DEFAULT)
        model.parse(sentence, model.DEFAULT)
        for index, word in enumerate(list(sentence.words)[1:]):
            attached = word.head == gold["heads"][index]
            labelled = attached and word.deprel == gold["relations"][index]
            hits.append([labelled, attached, word.upostag == gold["labels"][index]])
    return list(100 * np.mean(hits, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebanks", nargs="*", default=["news", "learner", "weblog"])
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    arguments = parser.parse_args()
    print("| Treebank | LAS | UDPipe | UAS | UDPipe | Tags | UDPipe |\n|---" + "|--:" * 6 + "|")
    for name in arguments.treebanks:
        test = dat_spark.read(TREEBANKS / name / "test.conllu.gz")
        theirs = udpipe_scores(trained_model(TREEBANKS / name, arguments.cache), test)
        pairs = zip(our_scores(name, test), theirs, strict=True)
        print(f"| {name} | {' | '.join(f'{a:.1f} | {b:.1f}' for a, b in pairs)} |", flush=True)


if __name__ == "__main__":
    main()
