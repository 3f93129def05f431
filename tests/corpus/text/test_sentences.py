from typing import get_args

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.options import Style
from dat_spark.corpus.text.sentences import split_documents
from dat_spark.corpus.text.tokeniser import _token_pattern, detect_style, tokenise


def words_of(text, style="clitics"):
    return tokenise(pa.array([text]), style).words.to_pylist()


# A bar marks each boundary.
@pytest.mark.parametrize(
    "marked",
    [
        "Gov. Ames and Lt. Roe left Mt. Baker on Feb. 9 with No. 4.",
        "They said no. |It was Jan. |Yes.",
        "I am 25. |My score was 4. |He ran 5 m. |Then he stopped.",
        "Das Fest beginnt am 3. Mai. |Im 18. Jahrhundert kam z. B. der 2. Teil bzw. Band. |Gut.",
        "Es war 44 v. Chr. in Rom. |„Wirklich?“ |„Ja“, sagte er.",
        "1. Mix the flour. |Then bake.",
        'He said "Go." |She went (slowly.) |"Why?" he asked. |"No."',
        "« Il dort. » |Elle lit.",
        "वह आया॥ |वह गई। |ठीक",
        "وہ آیا۔ |وہ گئی؟ |ሰላም። |Բարեւ։ |Ok",  # noqa: RUF001
        "「行く。」|はい。|「いいえ。」",
        "One.\u200b |Two",
    ],
)
def test_sentence_boundaries(marked):
    rows = split_documents(pa.table({"text": [marked.replace("|", "")]}), "clitics")
    assert rows["text"].to_pylist() == [sentence.strip("\u200b ") for sentence in marked.split("|")]


@pytest.mark.parametrize("style", get_args(Style))
@pytest.mark.parametrize("mark", ["\xad", "\u200b", "\u2060", "\ufeff"])
def test_an_invisible_character_breaks_no_word(mark, style):
    assert words_of(f"Stock{mark}holm.", style) == [f"Stock{mark}holm", "."]


def test_french_is_split_like_its_treebanks():
    words = "Aujourd'hui l' homme a -t-il dit qu' elle n' est peut-être pas au rendez-vous ?"
    text = words.replace("' ", "'").replace(" -", "-")
    assert words_of(text, "elisions") == words.split()
    source = Encoded.of(pa.array([words.split()] * 10))
    assert detect_style(source.words, source.counts) == "elisions"


PIECES = [
    *("--", ".."),
    *"aZé_5.,;:!?-'\u2019\u201c\"(*@/& \n\xa0\u0301\U0001f1f3",
    "Mr",
    "Messrs",
    "vs",
    "www",
    "n't",
]


@settings(max_examples=300)
@given(
    texts=st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), max_size=20),
    style=st.sampled_from(get_args(Style)),
)
def test_the_quick_pass_gives_the_tokens_of_the_pattern(texts, style):
    tokens = tokenise(pa.array(["skipped", *texts])[1:], style)
    pattern, joined = _token_pattern(style), "".join(texts)
    expected = [[word for run in text.split() for word in pattern.findall(run)] for text in texts]
    assert tokens.nested().to_pylist() == expected
    sliced = [joined[a:b] for a, b in zip(tokens.starts, tokens.ends, strict=True)]
    assert sliced == tokens.words.to_pylist()
