"""A program written against a release keeps working: what it could use may only be added to."""

import json
from pathlib import Path

import pytest

from tests.public_interface import interface

PINNED = [
    (file.parent.name, *json.loads(line))
    for file in sorted(Path(__file__).parent.glob("fixtures/*/interface.jsonl"))
    for line in file.read_text().splitlines()
]
BY_PLACE = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(scope="module")
def today():
    return json.loads(json.dumps(interface()))


def pinned(section):
    entries = [
        pytest.param(name, value, id=f"{release} {name}")
        for release, part, name, value in PINNED
        if part == section
    ]
    return pytest.mark.parametrize(("name", "old"), entries)


def assert_takes_the_same_calls(old, new):
    places = [[p["name"] for p in each if p["kind"] in BY_PLACE] for each in (old, new)]
    assert places[1][: len(places[0])] == places[0]
    added = {p["name"]: p for p in new if not p["kind"].startswith("VAR_")}
    for parameter in old:
        if parameter["kind"].startswith("VAR_"):
            assert parameter["kind"] in [p["kind"] for p in new]
        else:
            default = added.pop(parameter["name"])["default"]
            assert parameter["default"] in (None, default), parameter["name"]
    assert [name for name, parameter in added.items() if parameter["default"] is None] == []


@pinned("functions")
def test_function(name, old, today):
    assert_takes_the_same_calls(old, today["functions"][name])


@pinned("classes")
def test_class(name, old, today):
    new = today["classes"][name]
    assert old.keys() - new.keys() == set()
    for member, parameters in old.items():
        if parameters is not None:
            assert_takes_the_same_calls(parameters, new[member])


@pytest.mark.parametrize("section", ["exit_codes", "settings"])
def test_values(section, today):
    old = [(name, value) for _, part, name, value in PINNED if part == section]
    assert [(name, today[section][name]) for name, _ in old] == old


@pinned("commands")
def test_command(name, old, today):
    new = today["commands"][name]
    for spelling, flag in old.items():
        now = new[spelling]
        assert set(flag["choices"]) <= set(now["choices"]) or not now["choices"], spelling
        assert now["required"] <= flag["required"], spelling
        # This default now follows --corpus, and test_downloads.py shows that it is still `genes`.
        is_derived = (name, spelling) == ("fetch", "--output")
        assert flag["required"] or is_derived or now["default"] == flag["default"], spelling
        assert now["repeats"] >= flag["repeats"], spelling
        for fact in ("key", "is_switch"):
            assert now[fact] == flag[fact], spelling
    assert [s for s, flag in new.items() if flag["required"] and s not in old] == []
