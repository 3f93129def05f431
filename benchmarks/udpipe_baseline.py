"""UDPipe 1 models (tagger and parser, default settings) trained on a treebank, and cached.

python benchmarks/udpipe_baseline.py --cache DIR TREEBANK_FOLDER...
"""

import argparse
import gzip
import time
from pathlib import Path

from ufal import udpipe

DEFAULT_CACHE = Path.home() / ".cache" / "dat_spark" / "udpipe"


def read_sentences(path: Path) -> list[udpipe.Sentence]:
    reader = udpipe.InputFormat.newConlluInputFormat()
    reader.setText(gzip.decompress(path.read_bytes()).decode())
    sentences = []
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.append(sentence)
    return sentences


def trained_model(treebank: Path, cache: Path = DEFAULT_CACHE) -> Path:
    """Return the file of the model of `treebank`/train.conllu.gz, training it if need be."""
    path = cache / f"{treebank.name}.udpipe"
    if path.exists():
        return path
    error = udpipe.ProcessingError()
    model = udpipe.Trainer.train(
        "morphodita_parsito",
        read_sentences(treebank / "train.conllu.gz"),
        [],
        udpipe.Trainer.NONE,
        udpipe.Trainer.DEFAULT,
        udpipe.Trainer.DEFAULT,
        error,
    )
    if error.occurred():
        raise RuntimeError(error.message)
    cache.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(model)
    return partial.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebanks", nargs="+", type=Path)
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    arguments = parser.parse_args()
    for treebank in arguments.treebanks:
        start = time.process_time()
        path = trained_model(treebank, arguments.cache)
        print(f"{path}: {time.process_time() - start:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    main()
