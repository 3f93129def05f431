"""Each kind of evidence for a name, with frozen models that find only what they are told to."""

import re

import numpy as np
import pandas as pd
import pytest

import dat_spark
from tests.english import capitals, english


class Finds:
    """Gives these words a probability of being a person, and finds nothing else."""

    label_names = ("O", "B-PER", "I-PER")

    def __init__(self, words, probability=0.95):
        self.words, self.probability = words.split(), probability

    def __call__(self, sentences):
        return [[self.label_names[n] for n in p.argmax(1)] for p in self.probabilities(sentences)]

    def probabilities(self, sentences):
        chances = ([self.probability * (word in self.words) for word in s] for s in sentences)
        return [np.array([[1 - p, p, 0] for p in each]) for each in chances]


def check(model, tagger, marked):
    """The names that must go are between marks, and all else must stay."""
    found = dat_spark.pipeline(model, tagger).redact(re.sub("[«»]", "", marked))
    assert found == re.sub("«[^»]*»", "[PERSON]", marked).replace("a@example.org", "[EMAIL]")


@pytest.mark.parametrize(
    "marked",
    [
        'From: Accounts Team <a@example.org>\nTo: "«Ng, Mei»" <a@example.org>\nSubject: Rota',
        "Cc: «Ivo de Wit» <a@example.org>; «efe okoro» <a@example.org>",
        "From: «Ivo Brandt»\nSent: Monday\nTo: «Mei Ng»; «Efe Okoro»",
        "On 2 May, at 9:15 AM, «ivo brandt» <a@example.org> wrote:",
        "Dear «Hope»,\r\nit is done.\r\n\r\nBest wishes,\r\n«Mei Ng»\r\nSupport Team",
        "Hi «Thandiwe» can you look? Thanks, «Ivo»",
        "Ask Dr. «Okoro» or Mrs «Long».",
        "Hi «Ivo» and «Mei»,\nit is done.\nthanks,\n«kwame»\n",
        "Regards,\n\n«J. R. Okoro», PhD\nThanks\nSent from my phone",
        "10:02 <«priya»> hello",
        "It is sent. -«Ivo»",
        "[09:15] «Ivo»: hi\n[09:16] Agent: hello\n[09:17] Warning: idle",
        "«Ivo»: hi\n«Mei Ng»: hello\n«Ivo»: bye",
        "Customer: hi\n«Ivo»: hello",
        r"See /home/«ivo.b»/x, /Users/«mng»/y, C:\Users\«Efe Okoro»\z and C:\Users\Public",
        '{"firstName": "«Ivo»", "status": "Open", "file_name": "Rota"}',
        "Dear Sir or Madam,\nHello World!\nStatus: Open\nError: none\nRegards,\nThe Sales Team",
        "If it fails, please write to <a@example.org>",
        "Hi there, see https://example.com/home/index.html. Thanks Again!",
    ],
)
def test_layout_shows_names(unchanged, marked):
    check(unchanged, Finds(""), marked)


@pytest.mark.parametrize(
    "marked",
    [
        "«Zoë Marsh» sent «zoe_marsh»_cv.pdf, «ZoeMarsh».png and example.com/«zoe-marsh»/1",
        '«Zoë Marsh» is <img alt="«ZOË MARSH»" src="/p/«marsh».jpg"> or «zmarsh» or «zoemarsh»',
        "«Zoë Marsh» lives by the marsh, and signs as «zoe marsh».",
        "«Will Okoro» will ask, and «okoro» will pay.",
        "«Will Okoro» a@example.org",
        "They are\t«Zoë Marsh»\t«Will Okoro»\t«Zoë», and\n«Zoë Marsh»\n«Will Okoro»",
    ],
)
def test_a_name_is_hidden_wherever_it_is_spelled(unchanged, marked):
    check(unchanged, Finds("Zoë Marsh Will Okoro"), marked)


def test_an_address_gives_away_the_name_that_it_spells(unchanged):
    found = dat_spark.pipeline(unchanged, Finds("")).redact("Ivo is ivo.brandt@example.org")
    assert found == "[PERSON] is [EMAIL]"


def test_a_doubtful_word_needs_the_look_of_a_name(unchanged):
    tagger = Finds("DM eBay YouTube thanked Priya Ivo Leeds", 0.6)
    check(unchanged, tagger, "We thanked «Priya», so DM «Ivo» in Leeds about eBay and YouTube.")


def customers(sentences):
    return [["B-PER" if word in ("Hope", "AJ") else "O" for word in words] for words in sentences]


def test_a_list_of_customers_is_believed_alone_and_in_a_mix(unchanged):
    marked = "We wait on «Hope», and on the «AJ» who rang."
    check(unchanged, customers, marked)
    mix = [capitals, customers]
    found = dat_spark.pipeline(dat_spark.learn(None, english(30), tagger=mix), mix).redact(marked)
    assert not re.search("Hope|AJ", found)


def test_a_data_frame_comes_back_as_one(unchanged):
    frame = pd.DataFrame({"who": ["Zoë Marsh", None], "file": ["marsh.pdf", "a@example.org"]})
    found = dat_spark.pipeline(unchanged, Finds("Zoë Marsh")).redact(frame)
    assert found.to_dict("list") == {"who": ["[PERSON]", None], "file": ["[PERSON].pdf", "[EMAIL]"]}


def test_a_columns_name_shows_that_it_holds_names(unchanged):
    cells = {"Customer Name": "Hope Long", "assignee": "mokoro", "owner": "none", "plan": "Zeta"}
    found = dat_spark.pipeline(unchanged, Finds("")).redact(pd.DataFrame([cells]))
    assert found.iloc[0].tolist() == ["[PERSON]", "[PERSON]", "none", "Zeta"]


def test_one_person_has_one_pseudonym(unchanged):
    texts = [
        "Zoë Marsh rang. Then Ms. Marsh and Zoë wrote, as zoe-marsh.txt shows.",
        "We wrote to Zoë\nMarsh today.",
        'To: "Marsh, Zoë" <a@example.org>',
        "Will Marsh rang.",
    ]
    find = dat_spark.pipeline(unchanged, Finds("Zoë Marsh Will"))
    redacted = find.redact(texts, replacement="pseudonym", key="k")
    *same, other = re.findall(r"\[PERSON_\w+]", " ".join(redacted))
    assert (len(same), len(set(same))) == (6, 1)
    assert other not in same


def test_one_number_has_one_pseudonym_however_it_is_written(unchanged):
    find = dat_spark.pipeline(unchanged, Finds(""))
    numbers = ["(312) 555-0188", "312.555.0188", "312-555-0199"]
    first, second, third = find.redact(numbers, replacement="pseudonym", key="k")
    assert first == second != third
