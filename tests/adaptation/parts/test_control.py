import json
import pickle
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.adaptation.parts.control import read_control
from dat_spark.errors import DatSparkWarning, InputError

SENTENCE = ["mutations", "in", "GENE", "cause", "defects", "in", "the", "liver", "."]


@pytest.fixture(scope="module", params=["paper", "pooled", "online"])
def learned(request, model, source, target):
    if request.param == "paper":
        return model
    return dat_spark.learn(source, target if request.param == "pooled" else None)


@pytest.fixture(scope="module")
def sentences(target):
    # An online model rewrites only names that look like the source's.
    alike = [["the", name, "gene", "is", "expressed", "."] for name in ("kodabi", "mezulo")]
    return target["tokens"][:40].to_pylist() + alike


def rewrites(model, sentences):
    return {
        (word, new)
        for words, translation in zip(sentences, model.translate(sentences), strict=True)
        for word, new in zip(words, translation, strict=True)
        if word != new
    }


@given(data=st.data())
def test_rules_decide_their_own_tokens_and_no_others(learned, sentences, data):
    made = sorted(rewrites(learned, sentences))
    words = st.sampled_from([word for word, _ in made] + ["the", "in", "unseen"])
    never = data.draw(st.sets(words, max_size=4))
    force = data.draw(st.dictionaries(words.filter(lambda w: w not in never), words, max_size=4))
    ban = data.draw(st.sets(st.sampled_from(made), max_size=4)) - set(force.items())

    def expected(word, new):
        return force.get(word, word if word in never or (word, new) in ban else new)

    assert learned.controlled(never, force, ban).translate(sentences) == [
        list(map(expected, *pair))
        for pair in zip(sentences, learned.translate(sentences), strict=True)
    ]


def test_rules_are_stored_shipped_and_part_of_the_id(model, tmp_path):
    controlled = model.controlled(never=["liver", "spleen"], force={"cause": "block"})
    controlled.save(tmp_path / "model")
    for copy in dat_spark.load(tmp_path / "model"), pickle.loads(pickle.dumps(controlled)):
        assert copy.translate([SENTENCE, []]) == [[*SENTENCE[:3], "block", *SENTENCE[4:]], []]
        assert copy.id == controlled.id != model.id
    assert model.controlled(["spleen", "liver", "liver"], [("cause", "block")]).id == controlled.id
    assert controlled.controlled().id == model.id


def test_an_explanation_names_the_rule(model):
    stand_in = model.translate([SENTENCE])[0][7]
    controlled = model.controlled(["the"], {"cause": "block"}, [("liver", stand_in)])
    rows = dat_spark.inspect(controlled, sentence=" ".join(SENTENCE), top=50)["candidates"]
    assert [
        (row["target"], row["source"], row["evidence"][0], row["chosen"])
        for row in rows
        if row["evidence"] and row["evidence"][0].startswith("rule")
    ] == [
        ("cause", "block", "rule: force", True),
        ("the", "the", "rule: never", True),
        ("liver", stand_in, "rule: ban", False),
    ]


@pytest.mark.parametrize(
    ("lists", "other"),
    [
        ({"never": "word\nx\np53\n"}, "never rewrite 'p53' (never.csv, line 3)"),
        ({"ban": "word,replacement\np53,ras\n"}, "ban 'p53' -> 'ras' (ban.csv, line 2)"),
        ({"force": "word,replacement\np53,ras\np53,myc\n"}, "'myc' (force.csv, line 3)"),
    ],
)
def test_a_conflict_names_both_entries(lists, other, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lists = {"force": "word,replacement\np53,ras\n"} | lists
    for kind, text in lists.items():
        (tmp_path / f"{kind}.csv").write_text(text)
    with pytest.raises(InputError) as failure:
        read_control(**{kind: f"{kind}.csv" for kind in lists})
    assert "force 'p53' -> 'ras' (force.csv, line 2)" in str(failure.value)
    assert other in str(failure.value)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffWord;Replacement\r\np53;ras\r\nβ1;NA\r\n",
        "Our overrides,,\n,,\nnote,replacement,word\nsee ticket,ras,p53\n,,\n,NA,β1\n",
        '"word"\t"replacement"\n" p53 "\tras\nβ1\tNA',
    ],
)
def test_files_as_spreadsheets_save_them(text, tmp_path):
    file = tmp_path / "my list (2).CSV"
    file.write_bytes(text.encode())
    assert read_control(force=file) == read_control(force={"p53": "ras", "β1": "NA"})


@given(st.sets(st.text("ab,;|\"'=#é", min_size=1, max_size=4), max_size=6), st.sampled_from(",;\t"))
def test_any_quoted_words_read_back(tmp_path, words, separator):
    quoted = ['"' + word.replace('"', '""') + '"' for word in words]
    lines = [f"word{separator}note", *(f"{cell}{separator}" for cell in quoted)]
    (tmp_path / "never.csv").write_text("\n".join(lines), encoding="utf-8")
    assert read_control(tmp_path / "never.csv")["word"].to_pylist() == sorted(words)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"p53,ras\n", "line 1: .* needs the header: word,replacement"),
        (b"word,replacement\np53,\n", "line 2: the replacement is missing"),
        (b"word,replacement\n,ras\n", "line 2: the word is missing"),
        (b"word,replacement\nNF kB,ras\n", "line 2: the word 'NF kB' is not one token"),
        (b"word,replacement\np53,p53\n", "line 2: 'p53' is banned from staying itself"),
        (b"word,replacement\n\xe9,ras\n", "line 2: not utf-8 text"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_bad_list_names_the_cause(content, message, tmp_path):
    (tmp_path / "ban.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"ban.csv.*{message}"):
        read_control(ban=tmp_path / "ban.csv")


def test_a_long_list_is_not_taken_for_a_corpus(tmp_path):
    (tmp_path / "never.csv").write_text("word\n" + "".join(f"p{n}\n" for n in range(100)))
    assert len(read_control(tmp_path / "never.csv")) == 100


def test_a_word_that_the_tokeniser_splits_gets_a_warning(model):
    splitting = replace(model, tokenisation="hyphens")
    with pytest.warns(DatSparkWarning, match="splits as 'PTP - BL'"):
        splitting.controlled(never=["PTP-BL"])


def test_commands_store_and_show_the_lists(cli, source, target, tmp_path):
    for name, corpus in (("source", source), ("target", target)):
        lines = map(json.dumps, corpus.select(["tokens", "labels"]).to_pylist())
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    (tmp_path / "never.csv").write_text("word\nliver\n")
    (tmp_path / "force.csv").write_text("word,replacement\nliver,gut\n")
    quick = ["--in-process", "--no-tracking"]
    learn = [
        "learn",
        "--source",
        "source.jsonl",
        "--target",
        "target.jsonl",
        "--model",
        "m",
        *quick,
    ]

    assert cli(*learn, "--never", "never.csv", "--force", "force.csv").returncode == 3
    assert cli(*learn, "--never", "never.csv").returncode == 0
    assert "never  liver" in cli("inspect", "--model", "m").stdout
    cli(
        "control",
        "--model",
        "m",
        "--output",
        "m",
        "--overwrite",
        "--force=force.csv",
        "--no-tracking",
    )
    shown = json.loads(cli("inspect", "--model", "m", "--json").stdout)
    assert shown["control"] == [{"rule": "force", "word": "liver", "replacement": "gut"}]
