from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.corpus.text.identifiers import find_identifiers, may_identify


def found(text, heading=""):
    return [(text[start:end], kind) for start, end, kind in find_identifiers(text, heading)]


# The identifier is between the marks.
MARKED = {
    "EMAIL": [
        "Write to «m.o'hara+news@post.example.co.uk».",
        "to='«zoë.müller@café.example»'",
        "連絡は«ken7@example.jp»まで",
        "https://example.com/out?to=«ida.berg%40example.org»&x=1",
        '{"body": "Thanks\\n«ida@example.org»"}',
        "It is «ida [at] example [dot] org» now",
    ],
    "PHONE": [
        "Try «(312) 555-0188 ext. 12» first",
        "«+33 1 99 00 12 34» 2 times",
        "«+49 (0)30 23125 678»",
        "It was «020 7946 0018», I think",
        "«07911123456»",
        "Tel: «5550 1234»",
        "Invoice 55120398 is wrong, call «312 555 0188»",
        "電話は«\uff10\uff13\uff0d\uff15\uff15\uff15\uff15\uff0d\uff10\uff11\uff12\uff13»です",
        "«312\u2011555\u20110188»",
        "«+44\xa020\xa07946\xa00018»",
        "«98765 43210» is mine",
    ],
    "CARD": [
        "Paid by «5555-5555-5555-4444» 11/31",
        "In 2024 «4012 8888 8888 1881» 123 failed",
        "«371449635398431»",
        "7,«5555555555554444»,12,open",
        "my card «4012888888881882» has a typing error",
    ],
    "IBAN": ["To «NL91 ABNA 0417 1643 00» then", "«be68539007547034» FAILS"],
    "IP": ["from «198.51.100.7»:443.", "at [«2001:db8::1f»]:80", "ip:«fe80::1ff:fe23:4567:890a»."],
    "NATIONAL_ID": [
        "It is «536-90-4399».",
        "SSN «536904399»",
        "NI «AB 12 34 56 C»",
        "DNI «54362315K»",
        "«390.533.447-05»",
        "My passport number is «X1234567» now",
    ],
    "HANDLE": ["cc «@ida_berg».", "(«@ida.berg»)", "see linkedin.com/in/«ida-berg-7»/"],
    "SECRET": [
        "postgres://«app:p4ss.word»@db.example.com:5432/x",
        "https://example.com/a?lang=en&access_token=«abcDEF123»&b=2",
        "https://example.com/reset/«9f8e7d6c5b4a39281706»",
        "my password is «hunter22», sadly",
        "Authorization: Bearer «abcdefgh12345678.ijk»",
    ],
    "ADDRESS": ["to «12 Old Mill Road», please", "«Lindenstraße 4a»", "«8 rue de la Paix»."],
}


@pytest.mark.parametrize(
    ("kind", "marked"), [(kind, text) for kind, texts in MARKED.items() for text in texts]
)
def test_an_identifier_is_found_with_its_exact_edges(kind, marked):
    before, value, after = marked.replace("»", "«").split("«")
    assert found(before + value + after) == [(value, kind)]


@pytest.mark.parametrize(
    "text",
    [
        "Upgrade from 4.18.0.305 to version 5.2.1.7, or pin numpy==1.26.4.1",
        "Call me on 2031-04-05 at 10:30:15, or on 05.04.2031",
        "Order number 4155550172 and invoice no. 020 7946 0018 and ticket #88812345",
        "Amazon order 112-4455667-1234567 and INV-2031-004512",
        "Request 550e8400-e29b-41d4-a716-446655440000 at 1767312045 or 1767312045001",
        "It rose to 1 250 000, or $415 555 0172, from 3.14159265 in 2019-2024",
        "Scores were 12 45 67 23 89 10 and 1 2 3 4 5 6 7 8 9",
        "ISBN 978-0-306-40615-7, commit 4f2a9c1d7e3b5a6081927364",
        "npm i @angular/core react@18.2.0, icon@3x.png, git@example.com:a/b.git",
        "@property\ndef x(self): a[1::2], std::vector, 00:1A:2B:3C:4D:5E",
        "Ask @AcmeSupport or @everyone @5pm",
        "It listens on 127.0.0.1 and 0.0.0.0, with the mask 255.255.255.0",
        "My password is wrong, and https://example.com/docs?page=2 is no help",
    ],
)
def test_what_only_looks_like_one_stays(text):
    assert found(text) == []


def test_two_numbers_in_a_row_stay_two():
    assert found("312-555-0188 312-555-0199") == [(f"312-555-01{n}", "PHONE") for n in (88, 99)]


def test_a_heading_says_what_a_bare_number_is():
    assert found("55501234") == found("4155550172", "order_id") == []
    assert found("55501234", "mobilePhone") == [("55501234", "PHONE")]
    assert found("4012888888881881", "order_id") == [("4012888888881881", "CARD")]


@given(st.lists(st.sampled_from([*"0159 -.@:/+(\\n", "555", "a", "é", "\uff15", "4242 "])))
def test_spans_lie_in_the_text_in_order(pieces):
    spans = find_identifiers(text := "".join(pieces), "phone")
    edges = [0, *(edge for span in spans for edge in span[:2]), len(text)]
    assert all(first <= second for first, second in pairwise(edges))


def test_tokens_that_may_identify():
    telling = ["a@b.org", "@ida", "555", "312-555-0188", "NL91ABNA0417164300", "http://a.b", "a::1"]
    plain = ["@", "the", "p53", "IL-2", "42", "3.5", "and/or", "COVID-19", None]
    assert may_identify(pa.array(telling + plain)).tolist() == [True] * 7 + [False] * 9
