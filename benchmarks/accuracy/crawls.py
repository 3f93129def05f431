"""What a crawl needs besides entities: sentences, languages, prose, and changes among names."""

import gzip
import json
import math
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from statistics import fmean

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import dat_spark
from benchmarks.adapting import no_adaptation
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import (
    Corpus,
    Raw,
    chinese_corpus,
    european_corpora,
    messy_corpora,
    raw_corpora,
)

_ENDS_IN_A_STOP = re.compile(r"[.!?][\"')\]\u2019\u201c\u201d\u00bb]*$")
_PLANTED, _REPEATED = "Zorblat", "Quuxcorp"
_REPETITIONS = 200

# Gives the place at which each sentence starts, with the number of its document.
Splitter = Callable[[Sequence[str]], set[tuple[int, int]]]


def sentences(setup: Setup) -> Results:
    """Our sentence boundaries on the English treebanks, beside those of sentencex."""
    splitters: dict[str, Splitter] = {"ours": _our_starts, "sentencex": _sentencex_starts}
    treebanks = {}
    for folder in sorted((setup.corpora / "treebanks").iterdir()):
        conllu = "".join(gzip.decompress(f.read_bytes()).decode() for f in sorted(folder.iterdir()))
        # No rule can find the end of a sentence that has no stop.
        texts = re.findall(r"(?m)^# text = (.*\S)", conllu)
        treebanks[folder.name] = list(filter(_ENDS_IN_A_STOP.search, texts))
    treebanks["all"] = [text for texts in treebanks.values() for text in texts]
    rows = (
        [name, len(texts), *(_boundary_f1(split, texts) for split in splitters.values())]
        for name, texts in treebanks.items()
        if len(texts) > 1
    )
    yield Table("F1 of the boundaries", ["", "sentences", *splitters], rows)


def routing(setup: Setup) -> Results:
    """The share of five-sentence documents that reach the frozen model of their language."""
    corpora = [*european_corpora(setup), chinese_corpus(setup)]
    corpora += [*messy_corpora(setup), *raw_corpora(setup)]
    documents = [(" ".join(part), c.language) for c in corpora for part in _cut(_texts(c), 5)]
    texts, true = zip(*documents, strict=True)
    rows, taggers = pa.table({"text": texts}), dict.fromkeys(true, _planted_names)
    model = dat_spark.learn(None, rows, tagger=taggers, method="none")
    found = dat_spark.tag(model, rows, taggers, documents=True)["language"].to_pylist()
    right = 100 * fmean(ours == theirs for ours, theirs in zip(found, true, strict=True))
    yield Table(
        "Routing", ["languages", "documents", "right %"], [[len(taggers), len(texts), right]]
    )


def prose(setup: Setup) -> Results:
    """How much of real pages' main text and boilerplate `--prose-only` still tags."""
    pages = dat_spark.read(setup.corpora / "pages/pages.warc.gz")
    # Which sentences are prose does not depend on the frozen model.
    rows = dat_spark.tag(no_adaptation(), pages, _planted_names, prose_only=True)
    read, tagged = Counter[str](), Counter[str]()
    for url, passages in json.loads((setup.corpora / "pages/passages.json").read_bytes()).items():
        page = rows.filter(pc.field("url") == url)
        for counts, part in ((read, page), (tagged, page.filter(pc.field("untagged").is_null()))):
            text = " ".join(" ".join(part["text"].to_pylist()).split())
            for kind, own in passages.items():
                counts[kind] += sum(" ".join(passage.split()) in text for passage in own)
    shares = ([kind, count, 100 * tagged[kind] / count] for kind, count in read.items() if count)
    yield Table("Passages", ["", "read", "still tagged %"], shares)


def page_names(setup: Setup) -> Results:
    """The commonest organisations on real pages, in English and German, for a reader to judge."""
    pages = dat_spark.read(setup.corpora / "pages/pages.warc.gz")
    taggers = {language: setup.spacy_for(language) for language in ("en", "de")}
    model = dat_spark.learn(None, pages, tagger=taggers)
    rows = dat_spark.tag(model, pages, taggers, prose_only=True)
    names = _names(setup, rows, rows).filter(pc.field("label") == "ORG")[:50]
    columns = ["spelling", "documents"]
    yield Table(
        "Organisations", columns, zip(*names.select(columns).to_pydict().values(), strict=True)
    )


def changed_names(setup: Setup) -> Results:
    """How often `divergence` reports a name between two random halves of the same news."""
    articles = dat_spark.read(setup.corpora / "news", label_column="none")
    rows = dat_spark.tag(no_adaptation(), articles, f"{setup.spacy}#ner")
    ids, splits = rows["document_id"].unique().to_pylist(), setup.repeats(200)

    def outcome(share: float, seed: int) -> list[bool]:
        tonight = random.Random(seed).sample(ids, len(ids) // 2)
        added = [(article, _PLANTED) for article in tonight[: math.ceil(share * len(tonight))]]
        added += [(tonight[0], _REPEATED)] * _REPETITIONS
        text = pa.Table.from_pylist([{"document_id": a, "tokens": [name]} for a, name in added])
        planted = dat_spark.tag(no_adaptation(), text, _planted_names)
        is_tonight = pc.field("document_id").isin(tonight)
        night = pa.concat_tables([rows.filter(is_tonight), planted], promote_options="permissive")
        names = _names(setup, rows.filter(~is_tonight), night.sort_by("document_id"))
        changed, perhaps = (
            set(names.filter(pc.field("expected_by_chance") <= limit)["spelling"].to_pylist())
            for limit in (0.05, 1)
        )
        by_chance = bool(changed - {_PLANTED, _REPEATED})
        return [by_chance, _PLANTED in changed, _PLANTED in perhaps, _REPEATED in perhaps]

    def row(share: float) -> Row:
        outcomes = zip(*(outcome(share, seed) for seed in range(splits)), strict=True)
        return [f"{share:.0%}", *(100 * fmean(own) for own in outcomes)]

    header = ["planted in", "any change by chance", "planted: new", "planted: perhaps"]
    header.append(f"{_REPETITIONS} times on one page: perhaps")
    shares = setup.size((0.03, 0.04), tiny=(1.0,))
    yield Table(f"Percent of {splits} splits of {len(ids)} articles", header, map(row, shares))


def _planted_names(sentences: list[list[str]]) -> list[list[str]]:
    """A frozen model that costs nothing, and finds only the names that are planted."""
    return [["B-ORG" if w in (_PLANTED, _REPEATED) else "O" for w in words] for words in sentences]


def _names(setup: Setup, before: pa.Table, now: pa.Table) -> pa.Table:
    folder = setup.new_folder()
    dat_spark.measure_divergence({"before": before}, {"now": now}, output=folder, perplexity=False)
    return pq.read_table(folder / "names.parquet")


def _cut(texts: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (texts[start : start + size] for start in range(0, len(texts), size))


def _split(texts: Sequence[str]) -> pa.Table:
    """A row for each sentence, whose `document_id` is the number of its text."""
    return dat_spark.translate(no_adaptation(), Raw("", texts, []).text)


def _texts(corpus: Corpus) -> list[str]:
    """Of each sentence."""
    if isinstance(corpus, Raw):
        return _split(corpus.items)["text"].to_pylist()
    return list(map(" ".join, corpus.items))


def _boundary_f1(split: Splitter, texts: Sequence[str]) -> float:
    """Each document is ten neighbouring sentences, joined by spaces."""
    documents = list(_cut(texts, 10))
    gold = {
        (number, start)
        for number, document in enumerate(documents)
        for start in accumulate(len(sentence) + 1 for sentence in document[:-1])
    }
    found = {(number, start) for number, start in split(list(map(" ".join, documents))) if start}
    return 200 * len(found & gold) / (len(found) + len(gold))


def _our_starts(texts: Sequence[str]) -> set[tuple[int, int]]:
    rows = _split(texts).select(["document_id", "text_start"]).to_pylist()
    return {(int(row["document_id"]), row["text_start"]) for row in rows}


def _sentencex_starts(texts: Sequence[str]) -> set[tuple[int, int]]:
    import sentencex

    return {
        (number, found["start_index"] + len(found["text"]) - len(found["text"].lstrip()))
        for number, text in enumerate(texts)
        for found in sentencex.get_sentence_boundaries("en", text)
    }
