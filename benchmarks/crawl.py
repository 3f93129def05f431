"""Languages and prose: how well they are told apart, and what that costs.

    OMP_NUM_THREADS=1 python benchmarks/crawl.py [OUTPUT]

It needs de_core_news_md. OUTPUT gets the tagged pages, for `divergence` to list their names.
"""

import json
import sys
import time
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
from cached_tagger import CachedTagger
from harness import CORPORA, best_time, print_table
from labelled_corpora import CHINESE, LANGUAGES, MESSY, RAW, SPACY, Corpus

import dat_spark
from dat_spark.adaptation.prediction.routing import languages_of
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import table_sentences
from dat_spark.corpus.text.documents import Documents

SENTENCES = 5
PAGES = CORPORA / "pages/pages.warc.gz"


def documents_of(corpus: Corpus) -> list[str]:
    if corpus.is_raw:
        texts = table_sentences(corpus.text, "", ReadOptions())["text"].to_pylist()
    else:
        texts = list(map(" ".join, corpus.text["tokens"].to_pylist()))
    return [" ".join(texts[n : n + SENTENCES]) for n in range(0, len(texts), SENTENCES)]


def identification() -> list[list]:
    corpora = [*LANGUAGES, *CHINESE, *MESSY, *RAW]
    expected = {corpus.language for corpus in corpora}
    texts, stated = zip(
        *((text, c.language) for c in corpora for text in documents_of(c)), strict=True
    )
    documents = Documents(table_sentences(pa.table({"text": texts}), "", ReadOptions()))
    found = languages_of(documents, expected).take(documents.openings[:-1])
    model, rows = dat_spark.learn(None, [["Hello"]], method="none"), RAW[0].text[:400]
    short = Documents(table_sentences(rows, "", ReadOptions()))
    identifying, tagging = (
        best_time(work, 1, time.process_time)
        for work in (
            lambda: languages_of(short, expected),
            lambda: dat_spark.tag(model, rows, f"{SPACY}#ner"),
        )
    )
    return [
        [
            f"Of {len(texts):,} documents, % right",
            100 * pc.mean(pc.equal(found, pa.array(stated))).as_py(),
        ],
        ["% of the time of `tag` with spaCy, on single posts", 100 * identifying / tagging],
    ]


def prose(output: str | None) -> list[list]:
    taggers = {"en": CachedTagger.of(SPACY), "de": CachedTagger.of("de_core_news_md")}
    model = dat_spark.learn(None, PAGES, tagger=taggers, in_process=True)
    rows = dat_spark.tag(model, PAGES, taggers, prose_only=True, in_process=True)
    if output:
        dat_spark.tag(model, PAGES, taggers, prose_only=True, in_process=True, output=output)
    whole, kept = Counter(), Counter()
    for url, passages in json.loads((CORPORA / "pages/passages.json").read_bytes()).items():
        page = rows.filter(pc.field("url") == url)
        tagged = page.filter(pc.field("untagged").is_null() | (pc.field("untagged") == "language"))
        for counts, part in ((whole, page), (kept, tagged)):
            text = " ".join(" ".join(part["text"].to_pylist()).split())
            counts.update(
                kind for kind, own in passages.items() for p in own if " ".join(p.split()) in text
            )
    reasons = Counter(rows["untagged"].to_pylist())
    return [
        *(
            [f"% of the {kind} passages that are read and still tagged", 100 * kept[kind] / n]
            for kind, n in whole.items()
        ),
        *([f"Sentences: {reason or 'tagged'}", count] for reason, count in reasons.items()),
    ]


if __name__ == "__main__":
    print_table("Languages", ["", ""], identification())
    print_table("Prose", ["", ""], prose(next(iter(sys.argv[1:]), None)))
