"""Pretrained models on badly written text, with no labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from statistics import fmean
from typing import Any

from benchmarks.adapting import (
    answers,
    default_model,
    f1,
    learn,
    messy_header,
    messy_row,
    no_adaptation,
)
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import (
    Answers,
    Corpus,
    Raw,
    chinese_corpus,
    european_corpora,
    messy_corpora,
    persons_in,
    raw_corpora,
)

# The defaults were chosen on the even documents, or on the even blocks of this many sentences.
BLOCK_SENTENCES = 50
_MEANS = ["mean F1", "held out", "precision", "recall", "changes right %", "persons missed %"]


def messy(setup: Setup) -> Results:
    """Tokenised messy text, with spaCy and distilbert."""
    for name, spec in setup.main_models.items():
        yield _before_and_after(setup, name, messy_corpora(setup), spec)


def messy_large_spacy(setup: Setup) -> Results:
    """The same with `en_core_web_lg`, which a user might try in place of adapting."""
    yield _before_and_after(setup, "Large spaCy", messy_corpora(setup), setup.large_spacy, [True])


def raw(setup: Setup) -> Results:
    """Whole raw documents, scored by characters."""
    for name, spec in setup.main_models.items():
        yield _before_and_after(setup, name, raw_corpora(setup), spec)


def languages(setup: Setup) -> Results:
    """German, Spanish, French, Dutch and Chinese, each with its spaCy pipeline."""
    yield _before_and_after(setup, "European languages", european_corpora(setup))
    yield _before_and_after(setup, "Chinese", [chinese_corpus(setup)], with_source=[False])


def privacy(setup: Setup) -> Results:
    """The F1 that it costs to keep rare words out of models."""
    groups = {"messy": messy_corpora(setup), "raw": raw_corpora(setup)}

    def mean_f1(corpora: Sequence[Corpus], spec: str, has_source: bool, **options: Any) -> float:
        return fmean(f1(learn(setup, c, spec, has_source, **options), c, spec) for c in corpora)

    def rows() -> Iterator[Row]:
        for group, corpora in groups.items():
            for name, spec in setup.main_models.items():
                for has_source in setup.size([True, False], tiny=[False]):
                    default = mean_f1(corpora, spec, has_source)
                    every_word = mean_f1(corpora, spec, has_source, min_documents=1)
                    title = f"{group}, {name}, {_source_title(has_source)}"
                    yield [title, default, every_word, every_word - default]

    yield Table("Mean F1", ["", "by default", "`min_documents=1`", "price"], rows())


def messy_peers(setup: Setup) -> Results:
    """What a user would put in front of the frozen model instead: ftfy, symspellpy or truecase."""
    for name, spec in setup.main_models.items():
        rows = (
            messy_row(setup, title, lambda c, p=peer, s=spec: _f1_behind(p, c, s))
            for title, peer in _peers().items()
        )
        yield Table(name, messy_header(setup), rows)


def development_rows(corpus: Corpus) -> list[int]:
    """The half of a corpus on which the defaults were chosen, and the weights fitted."""
    block = 1 if isinstance(corpus, Raw) else BLOCK_SENTENCES
    return [row for row in range(len(corpus)) if row // block % 2 == 0]


def _before_and_after(
    setup: Setup,
    title: str,
    corpora: Sequence[Corpus],
    spec: str | None = None,
    with_source: Sequence[bool] = (True, False),
) -> Table:
    """With no SPEC, each corpus has the spaCy pipeline of its language."""
    specs = {corpus: spec or setup.spacy_for(corpus.language) for corpus in corpora}

    def adapted(corpus: Corpus, has_source: bool) -> Answers:
        own = specs[corpus]
        model = (
            default_model(setup, corpus, own) if has_source else learn(setup, corpus, own, False)
        )
        return answers(model, corpus, own)

    def rows() -> Iterator[Row]:
        alone = {corpus: answers(no_adaptation(), corpus, specs[corpus]) for corpus in corpora}
        yield ["alone", *_figures(alone, alone)]
        for has_source in with_source:
            after = {corpus: adapted(corpus, has_source) for corpus in corpora}
            yield [_source_title(has_source), *_figures(after, alone)]

    return Table(title, ["", *map(str, corpora), *_MEANS], rows())


def _source_title(has_source: bool) -> str:
    return "with a source" if has_source else "with none"


def _figures(after: dict[Corpus, Answers], before: dict[Corpus, Answers]) -> Row:
    """Each corpus's F1, and then the `_MEANS`."""
    scores = [corpus.score(found) for corpus, found in after.items()]
    precision, recall, mean_f1 = map(fmean, zip(*scores, strict=True))
    held_out = fmean(_held_out_f1(corpus, found) for corpus, found in after.items())
    changes = [right for c, found in after.items() for right in _changes(c, before[c], found)]
    missed = [c.leaks(persons_in(found))[0] for c, found in after.items() if _can_leak(c)]
    means = [mean_f1, held_out, precision, recall]
    shares = [100 * fmean(changes) if changes else "", fmean(missed) if missed else ""]
    return [*(score.f1 for score in scores), *means, *shares]


def _can_leak(corpus: Corpus) -> bool:
    """Leaks are counted by words between spaces, which Chinese does not have."""
    return isinstance(corpus, Raw) and corpus.language != "zh"


def _held_out_f1(corpus: Corpus, found: Answers) -> float:
    rows = sorted(set(range(len(corpus))) - set(development_rows(corpus)))
    return corpus.take(rows).score([found[row] for row in rows]).f1


def _changes(corpus: Corpus, before: Answers, after: Answers) -> list[bool]:
    """A change is right if it adds a gold entity, or takes away one that is not."""
    old, new = corpus.judged(before), corpus.judged(after)
    return [(entity in corpus.gold_entities) == (entity in new) for entity in old ^ new]


def _f1_behind(peer: Callable[[list[str]], list[str]], corpus: Corpus, spec: str) -> float:
    rewritten = replace(corpus, items=list(map(peer, corpus.items)))
    return corpus.score(answers(no_adaptation(), rewritten, spec)).f1


@cache
def _peers() -> dict[str, Callable[[list[str]], list[str]]]:
    """Each gives one word for each token, so that the gold labels still fit."""
    import ftfy
    from symspellpy import SymSpell, Verbosity
    from truecase import get_truecaser

    dictionary = SymSpell(max_dictionary_edit_distance=1)
    dictionary.load_dictionary(
        str(files("symspellpy") / "frequency_dictionary_en_82_765.txt"), 0, 1
    )

    @cache
    def corrected(word: str) -> str:
        if len(word) <= 3 or not word.isalpha():
            return word
        return dictionary.lookup(word, Verbosity.TOP, include_unknown=True, transfer_casing=True)[
            0
        ].term

    def fixed(words: list[str]) -> list[str]:
        return [ftfy.fix_text(word) or word for word in words]

    def spell_checked(words: list[str]) -> list[str]:
        return list(map(corrected, words))

    def truecased(words: list[str]) -> list[str]:
        return get_truecaser().get_true_case_from_tokens([word.lower() for word in words])

    def truecased_if_caseless(words: list[str]) -> list[str]:
        text = "".join(words)
        return truecased(words) if text.islower() or text.isupper() else words

    return {
        "ftfy": fixed,
        "symspellpy, one edit": spell_checked,
        "truecase": truecased,
        "truecase, on sentences in one case": truecased_if_caseless,
        "all three": lambda words: truecased_if_caseless(spell_checked(fixed(words))),
    }
