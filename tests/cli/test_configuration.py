from pathlib import Path

import pytest

import dat_spark


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_win_over_a_section_and_that_over_the_top(cli, encoding):
    Path("a.tok").write_text("a b c d\n")
    Path("b.tok").write_text("a b x d\n")
    lines = ["Source: [a.tok]", "in-process: yes", "tracking: no", "beam: 3", "iterations: 3", ""]
    lines += ["learn:", "  beam: 4", "  TOP_K: all", "  method: paper", "  model: 1.10", "spark:"]
    Path("my [1].YML").write_text("\r\n".join(lines), encoding)
    assert cli("learn", "--conf=my [1].YML", "--target=b.tok", "--iterations=2").returncode == 0
    settings = dat_spark.load("1.10").settings
    assert (settings.beam, settings.iterations, settings.top_k) == (4, 2, "all")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: m\niteratons: 3", "line 2: unknown key 'iteratons'; did you mean 'iterations'?"),
        ("translate:\n  beam: 3", "line 2: unknown key 'beam'"),
        ("beam: many", "line 1: beam: Input should be a valid integer"),
        ("beam: 1\nBeam: 2", "line 2: 'Beam' is given twice"),
        ("model: [a, b]", "line 1: expected one value"),
        ("model: m\n\tbeam: 1", "line 2: not YAML"),
        ("- model", "line 1: expected lines of the form"),
        ("model: m\nspark: local", "line 2: expected lines of the form"),
        ("[" * 5000, "nested too deep"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_names_its_line(cli, text, message):
    Path("job.yaml").write_text(text)
    result = cli("learn", "--conf=job.yaml")
    assert result.returncode == 2
    assert result.stderr.startswith("error: job.yaml")
    assert message in result.stderr
