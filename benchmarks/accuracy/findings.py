"""Whether `divergence` finds a broken night, and keeps quiet about a sound one.

Each seed splits a corpus's documents into usual text and a night. A quarter of both are on one
host. Thousands of nights are judged, so `findings` counts each document once, and calls the job's
test on sums of those counts. `findings_peers` runs the whole job.
"""

import csv
import gzip
import os
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import dat_spark
from benchmarks.adapting import no_adaptation
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import news_articles, real_pages
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.text.sentences import split_documents
from dat_spark.divergence.findings import Finding, findings_of
from dat_spark.divergence.profile import WHOLE
from dat_spark.divergence.traits import Counts, count_traits, dropped
from dat_spark.errors import ThresholdError

_HOST, _OTHER_HOSTS = "large.example.org", 12
_SHARES = (0.02, 0.05, 0.1, 0.15)
_WARNING = "Warning: Undefined index: id in /var/www/html/Shop/Cart.php on line {}\n"
_SCRIPT = 'window.onload = function() { var ads = load("top"); ads.show({width: 300}); };\n'


class Breakage(NamedTuple):
    finding: str
    # From a document's text, and text in another language.
    change: Callable[[str, str], str]


def _misread(text: str, _: str) -> str:
    return text.replace("'", "\u2019").encode().decode("cp1252", "replace")


BREAKAGES = {
    "lower case": Breakage("lost case", lambda text, _: text.lower()),
    "capitals": Breakage("lost case", lambda text, _: text.upper()),
    "UTF-8 read as Windows-1252": Breakage("garbled encoding", _misread),
    "HTML left in": Breakage("markup or code", lambda text, _: f'<p class="a">{text}</p>'),
    "a script left in": Breakage("markup or code", lambda text, _: _SCRIPT + text),
    "empty": Breakage("empty pages", lambda *_: ""),
    "cut to 200 characters": Breakage("cut pages", lambda text, _: text[:200]),
    "cut in half": Breakage("cut pages", lambda text, _: text[: len(text) // 2]),
    "one page repeated": Breakage("repeated pages", lambda *_: "Welcome to our new site. " * 40),
    "404 pages": Breakage("error pages", lambda text, _: f"404 Not Found. Request {len(text)}."),
    "PHP warnings": Breakage("error pages", lambda text, _: _WARNING.format(len(text)) * 9),
    "another language": Breakage("language", lambda _, foreign: foreign),
}


class Documents:
    """A corpus's documents, each counted once in each broken form."""

    def __init__(self, setup: Setup, name: str, texts: list[str]) -> None:
        self.name, self.texts = name, texts
        other = setup.corpora / "languages" / setup.size("nl", tiny="de") / "clean.txt.gz"
        lines = gzip.decompress(other.read_bytes()).decode().splitlines()
        self._foreign = [" ".join(random.Random(n).sample(lines, 20)) for n in range(len(texts))]
        self._counts: dict[str | None, dict[str, Counter[tuple[str, str]]]] = {}

    def split(self, seed: int) -> tuple[list[int], list[int]]:
        """The usual documents and the night's. Every fourth of either is on the large host."""
        order = random.Random(seed).sample(range(len(self.texts)), len(self.texts))
        return order[: len(order) // 2], order[len(order) // 2 :]

    def text(self, number: int, breakage: str | None) -> str:
        text = self.texts[number]
        return BREAKAGES[breakage].change(text, self._foreign[number]) if breakage else text

    def table(self, numbers: list[int], breakage: str | None, broken: Sequence[int]) -> pa.Table:
        """As a job is given them."""
        texts = [self.text(n, breakage if n in broken else None) for n in numbers]
        return pa.table({"url": _urls(numbers), "text": texts})

    def counts(
        self, numbers: list[int], breakage: str | None = None, broken: Sequence[int] = ()
    ) -> Counts:
        return self.counts_on(dict(zip(numbers, _hosts(numbers), strict=True)), breakage, broken)

    def counts_on(
        self, hosts: dict[int, str], breakage: str | None = None, broken: Sequence[int] = ()
    ) -> Counts:
        counts, seen, is_broken = Counts(), set[tuple[str, str]](), set(broken).__contains__
        for number, host in hosts.items():
            form = breakage if is_broken(number) else None
            for group in (WHOLE, host):
                for key, count in self._counted(form)[str(number)].items():
                    counts[group, *key] += count
                if (text := self.text(number, form).strip()) and (group, text) in seen:
                    counts[group, "repeated", ""] += 1
                seen.add((group, text))
        return counts

    def _counted(self, breakage: str | None) -> dict[str, Counter[tuple[str, str]]]:
        if breakage not in self._counts:
            ids = list(map(str, range(len(self.texts))))
            texts = [self.text(int(number), breakage) for number in ids]
            table = pa.table({"document_id": ids, "number": ids, "text": texts})
            rows = LocalDataset.of(split_documents(table, "clitics", keeps_blank=True))
            self._counts[breakage] = own = defaultdict(Counter)
            for (number, trait, value), count in count_traits(rows, "number").items():
                own[number][trait, value] = count
        return self._counts[breakage]


def findings(setup: Setup) -> Results:
    """How often each breakage is found, and how often a sound night has a finding."""
    corpora, seeds = documents_of(setup), range(setup.repeats(100))
    few_seeds, names = seeds[:20], [each.name for each in corpora]

    @cache
    def usual(corpus: Documents, seed: int) -> Counts:
        return corpus.counts(corpus.split(seed)[0])

    def percentage(
        corpus: Documents, seeds: range, is_found: Callable[[Documents, Counts, list[int]], bool]
    ) -> float:
        return 100 * fmean(is_found(corpus, usual(corpus, n), corpus.split(n)[1]) for n in seeds)

    def row(name: str) -> Row:
        kind = BREAKAGES[name].finding

        def finder(share: float) -> Callable[[Documents, Counts, list[int]], bool]:
            def is_found(corpus: Documents, before: Counts, night: list[int]) -> bool:
                broken = night[: round(share * len(night))] if share else night[::4]
                found = findings_of(corpus.counts(night, name, broken), before)
                return _has(found, kind, None if share else _HOST)

            return is_found

        def least(corpus: Documents) -> str:
            shares = (s for s in _SHARES if percentage(corpus, few_seeds, finder(s)) >= 95)
            return next((f"{share:.0%}" for share in shares), f"over {_SHARES[-1]:.0%}")

        shown = (percentage(each, seeds, finder(share)) for share in (1, 0) for each in corpora)
        return [name, *shown, *map(least, corpora)]

    columns = ("whole night", "host named", "least share")
    header = ["found %", *(f"{name}: {column}" for column in columns for name in names)]
    yield Table(f"Broken documents, {len(seeds)} seeds", header, map(row, BREAKAGES))

    def is_flagged(corpus: Documents, before: Counts, night: list[int]) -> bool:
        return bool(findings_of(corpus.counts(night), before, [len(night)]))

    def has_rejects(corpus: Documents, before: Counts, night: list[int]) -> bool:
        counts = corpus.counts(night[len(night) // 4 :]) + dropped("rejected", len(night) // 4)
        return _has(findings_of(counts, before), "rejects", None)

    def is_small(corpus: Documents, before: Counts, night: list[int]) -> bool:
        found = findings_of(corpus.counts(night[: len(night) // 5 + 1]), before, [len(night)])
        return _has(found, "volume", None)

    def rehosted(kind: str, is_kept: Callable[[int], bool]) -> Callable[..., bool]:
        def is_found(corpus: Documents, before: Counts, night: list[int]) -> bool:
            hosts = enumerate(zip(night, _hosts(night), strict=True))
            counts = corpus.counts_on(dict(pair for place, pair in hosts if is_kept(place)))
            return _has(findings_of(counts, before), kind, _HOST)

        return is_found

    nights = {
        "nothing is broken: any finding": is_flagged,
        "a quarter can't be read": has_rejects,
        "a fifth of the volume": is_small,
        "the host is gone": rehosted("host gone", lambda place: place % 4 > 0),
        "the host has 75%": rehosted("host taken over", lambda p: p % 4 == 0 or p % 12 == 1),
    }
    rows = ([name, *(percentage(c, seeds, test) for c in corpora)] for name, test in nights.items())
    yield Table("Whole nights", ["found %", *names], rows)


def findings_with_answers(setup: Setup) -> Results:
    """With spaCy's answers counted too: sound nights, and those on which it finds nothing."""
    corpora, seeds = documents_of(setup), range(setup.repeats(100))

    def row(corpus: Documents) -> Row:
        every = list(range(len(corpus.texts)))
        table = corpus.table(every, None, ()).append_column("number", pa.array(every))
        tagged = dat_spark.tag(no_adaptation(), table, f"{setup.spacy}#ner").drop_columns("url")

        def counts(numbers: list[int], silent: Sequence[int] = ()) -> Counts:
            rows = tagged.filter(pc.field("number").isin(numbers))
            urls = _urls(numbers).take(pc.index_in(rows["number"], pa.array(numbers)))
            none = pa.scalar([], rows["entities"].type)
            entities = pc.if_else(np.isin(rows["number"], silent), none, rows["entities"])
            rows = rows.drop_columns("entities").append_column("entities", entities)
            return count_traits(LocalDataset.of(rows.append_column("url", urls)))

        def outcomes(seed: int) -> list[bool]:
            usual, night = corpus.split(seed)
            before = counts(usual)
            sound, whole, host = (
                findings_of(counts(night, silent), before) for silent in ((), night, night[::4])
            )
            return [bool(sound), _has(whole, "answers", None), _has(host, "answers", _HOST)]

        return [corpus.name, *(100 * np.mean(list(map(outcomes, seeds)), axis=0))]

    header = ["%", "sound: any finding", "silent on the whole night", "silent on the host: named"]
    yield Table(f"The frozen model's answers, {len(seeds)} seeds", header, map(row, corpora))


def findings_peers(setup: Setup) -> Results:
    """The whole job's findings, beside a limit on unknown words and Evidently's text drift."""
    os.environ["DO_NOT_TRACK"] = "1"
    corpora, seeds = documents_of(setup), range(setup.repeats(5))
    shares = {"whole night": 1, "the host": 0, "a tenth": 0.1}

    def outcomes(corpus: Documents, seed: int) -> Iterator[tuple[str, list[bool]]]:
        usual, night = corpus.split(seed)
        source, targets = corpus.table(usual, None, ()), {"sound": corpus.table(night, None, ())}
        for name in BREAKAGES:
            for where, share in shares.items():
                broken = night[: round(share * len(night))] if share else night[::4]
                targets[f"{where}, {name}"] = corpus.table(night, name, broken)
        folder, alerts = setup.new_folder(), []
        try:
            limit = {"fail_above": "target_tokens_unknown=1.5x", "group_by": "host"}
            dat_spark.measure_divergence(source, targets, output=folder, perplexity=False, **limit)
        except ThresholdError as error:
            alerts = error.summary["alerts"]
        with (folder / "findings.csv").open(encoding="utf-8-sig") as file:
            ours = {row["target"] for row in csv.DictReader(file)}
        for name, target in targets.items():
            is_crossed = any(f" of {name} " in alert for alert in alerts)
            yield name, [name in ours, is_crossed, _drifts(source, target)]

    results = [each for corpus in corpora for seed in seeds for each in outcomes(corpus, seed)]
    rows = (
        [where, len(own), *(100 * np.mean(own, axis=0))]
        for where in ("sound", *shares)
        for own in [[found for name, found in results if name.startswith(where)]]
    )
    yield Table("Nights flagged, %", ["broken", "nights", "findings", "limit", "Evidently"], rows)


def _drifts(usual: pa.Table, night: pa.Table) -> bool:
    """By the default test for a column of text, a classifier that tells the two apart."""
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import DriftedColumnsCount

    definition = DataDefinition(text_columns=["text"])
    now, before = (
        Dataset.from_pandas(rows.select(["text"]).to_pandas(), definition)
        for rows in (night, usual)
    )
    return (
        Report([DriftedColumnsCount()]).run(now, before).dict()["metrics"][0]["value"]["count"] > 0
    )


@cache
def documents_of(setup: Setup) -> list[Documents]:
    articles = news_articles(setup, "learn") + news_articles(setup, "test")
    return [Documents(setup, "pages", real_pages(setup, None)), Documents(setup, "news", articles)]


def _hosts(numbers: Sequence[int]) -> list[str]:
    return [f"{n % _OTHER_HOSTS}.example.org" if n % 4 else _HOST for n in range(len(numbers))]


def _urls(numbers: Sequence[int]) -> pa.Array:
    return pa.array(map("https://{}/{}".format, _hosts(numbers), numbers), pa.string())


def _has(found: Sequence[Finding], kind: str, host: str | None) -> bool:
    return any(each.finding == kind and host in (None, each.group) for each in found)
