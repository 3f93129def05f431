"""Sentence boundaries and speed of our splitter, beside sentencex and a plain regular expression.

    python benchmarks/sentence_boundaries.py [--language en] TREEBANK.conllu[.gz]...

Each document is ten neighbouring sentences of a treebank, joined by spaces. Only sentences that end
in a stop are used, since no rule can find the end of the others. Times are processor time. Ours
includes tokenising, which the others would need on top, so that time is given too.
"""

import argparse
import re
import time
from itertools import accumulate

import pyarrow as pa
import sentencex

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.streams import open_bytes
from dat_spark.corpus.text.sentences import split_documents
from dat_spark.corpus.text.tokeniser import tokenise

SENTENCES_A_DOCUMENT = 10
ENDS_IN_A_STOP = re.compile(r"[.!?\u0964\u0965\u3002][\"')\]\u2019\u201c\u201d\u00bb]*$")
AFTER_A_STOP = re.compile(r"[.!?]\s+")


def treebank_sentences(path):
    with open_bytes(path, ReadOptions()) as stream:
        texts = re.findall(r"(?m)^# text = (.*\S)", stream.read().decode())
    return [text for text in texts if ENDS_IN_A_STOP.search(text)]


def ours(texts, language):
    rows = split_documents(pa.table({"number": range(len(texts)), "text": texts}), "clitics")
    return set(zip(rows["number"].to_pylist(), rows["text_start"].to_pylist(), strict=True))


def library(texts, language):
    return {
        (number, found["start_index"] + len(found["text"]) - len(found["text"].lstrip()))
        for number, text in enumerate(texts)
        for found in sentencex.get_sentence_boundaries(language, text)
    }


def plain(texts, language):
    return {
        (n, found.end()) for n, text in enumerate(texts) for found in AFTER_A_STOP.finditer(text)
    }


def timed(work, *arguments):
    times = []
    for _ in range(3):
        started = time.process_time()
        result = work(*arguments)
        times.append(time.process_time() - started)
    return result, min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebanks", nargs="+")
    parser.add_argument("--language", default="en", help="told to sentencex; ours is not told")
    arguments = parser.parse_args()
    sentences = [text for path in arguments.treebanks for text in treebank_sentences(path)]
    starts = range(0, len(sentences), SENTENCES_A_DOCUMENT)
    documents = [sentences[start : start + SENTENCES_A_DOCUMENT] for start in starts]
    texts = [" ".join(document) for document in documents]
    gold = {
        (number, start)
        for number, document in enumerate(documents)
        for start in accumulate(len(sentence) + 1 for sentence in document[:-1])
    }
    _, tokenising = timed(lambda: tokenise(pa.array(texts), "clitics"))
    print(f"{len(sentences):,} sentences; tokenising alone takes {tokenising:.2f} s")
    for name, split in {"ours": ours, "sentencex": library, "a stop and a space": plain}.items():
        found, seconds = timed(split, texts, arguments.language)
        found = {(number, start) for number, start in found if start}
        f1 = 200 * len(found & gold) / (len(found) + len(gold))
        print(
            f"{name:20} F1 {f1:.2f}, {len(found - gold):,} wrong cuts, "
            f"{len(gold - found):,} missed, {seconds:.2f} s"
        )


if __name__ == "__main__":
    main()
