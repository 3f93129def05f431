import pytest

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.text.languages import is_wanted, language_of
from dat_spark.errors import ConfigError

ENGLISH = "The parcel has not arrived, and nobody answers the phone."
GERMAN = "Das Paket ist nicht angekommen, und niemand geht ans Telefon."
TAGALOG = "Hindi pa dumarating ang aking order at walang sumasagot sa telepono."


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("English", "en"),
        ("en", "English"),
        ("cmn", "zh"),
        ("zh-CN", "cmn"),
        ("arb_Arab", "ar"),
        ("no", "nb"),
        ("nob", "no"),
        ("tl", "fil"),
        ("fil", "tl"),
    ],
)
def test_two_spellings_name_one_language(stated, expected):
    assert is_wanted(stated, (expected,), GERMAN)
    assert not is_wanted(stated, ("de",), GERMAN)
    assert language_of(stated, GERMAN, ["de", expected]) == expected


@pytest.mark.parametrize("stated", ["unknown", "unk", "und", "n/a", "qme", "Englisch", "", None, 3])
def test_the_text_decides_where_no_known_language_is_stated(stated):
    assert [is_wanted(stated, ("en",), text) for text in (ENGLISH, GERMAN)] == [True, False]
    assert language_of(stated, ENGLISH, ["de", "en"]) == "en"


def test_the_identifier_s_codes_are_ours():
    assert language_of(None, TAGALOG, ["en", "fil"]) == "fil"


def test_a_code_s_own_model_wins_over_that_of_its_kin():
    assert [language_of(code, "", ["no", "nb"]) for code in ("no", "nb")] == ["no", "nb"]


@pytest.mark.parametrize(
    "text",
    [
        "SERVER DOWN AGAIN, CUSTOMERS CANNOT PAY, CALL ME asap",
        "GREAT HOTEL, FRIENDLY STAFF, LOVELY BREAKFAST, 5 stars",
    ],
)
def test_english_that_is_mostly_in_capitals_is_english(text):
    assert language_of(None, text, ["de", "en"]) == "en"


def test_an_unknown_language_cannot_be_asked_for():
    with pytest.raises(ConfigError, match="Englisch: give a code"):
        ReadOptions(languages=("Englisch",))
