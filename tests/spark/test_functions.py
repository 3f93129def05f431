"""`udf`, and jobs on the tables of Spark's catalog."""

import json
import subprocess
import sys

import pyarrow as pa
import pyspark
import pytest

import dat_spark
from dat_spark.errors import ConfigError, InputError, OutputError
from tests import english as made_up
from tests.english import english, mixed, texts_of
from tests.services import spark as servers

pytestmark = pytest.mark.versions

TAGGER = f"{made_up.__file__}:capitals"
TEXTS = ["😀 we met anna in new york.\r\n\r\nTHEN WE FLEW TO OSLO.", None, "", *texts_of(mixed(9))]
FIELDS = ("label", "text", "start", "end", "confidence")


@pytest.fixture(scope="module")
def repair():
    return dat_spark.learn(english(200), mixed(90), tagger=TAGGER, method="repair")


@pytest.fixture
def tickets(spark, tmp_path):
    """A table in a database of its own."""
    spark.sql(f"CREATE DATABASE support LOCATION '{tmp_path}/support'")
    rows = spark.createDataFrame(list(enumerate(TEXTS)), "id int, text string")
    rows.write.saveAsTable("support.tickets")
    yield "table:support.tickets"
    spark.sql("DROP DATABASE support CASCADE")


def entities_of_tag(model, tagger=TAGGER):
    rows = dat_spark.tag(model, pa.table({"text": [TEXTS[0], *TEXTS[3:]]}), tagger, documents=True)
    first, *rest = (
        [{n: e[n] for n in FIELDS} for e in own] for own in rows["entities"].to_pylist()
    )
    assert len(first) == 3
    return [first, None, [], *rest]


def test_sql_gives_what_tag_and_redact_give(spark, repair, tickets):
    spark.udf.register("entities", dat_spark.udf(repair, TAGGER))
    spark.udf.register("redacted", dat_spark.udf(repair, TAGGER, redact=True))
    rows = spark.sql("SELECT id, entities(text) e, redacted(text) r FROM support.tickets").collect()
    rows = [row.asDict(recursive=True) for row in sorted(rows)]
    assert [row["e"] for row in rows] == entities_of_tag(repair)
    hidden = dat_spark.redact(repair, pa.table({"text": pa.array(TEXTS)}), TAGGER)
    assert [row["r"] for row in rows] == hidden["redacted_text"].to_pylist()
    assert "[PERSON]" in rows[0]["r"]
    query = "SELECT id, inline(entities(text)) FROM support.tickets WHERE id < 3"
    assert [row.text for row in spark.sql(query).collect()] == ["anna", "new york", "OSLO"]


def test_it_runs_once_for_a_row_that_is_filtered_and_selected(spark, unchanged, tmp_path):
    def logged(texts, log=str(tmp_path / "log")):
        with open(log, "a") as file:  # noqa: PTH123
            file.writelines(f"{text}\n" for text in texts)
        return [[("Anna", "PER")] for _ in texts]

    frame = spark.createDataFrame([("Hi Anna",), ("Hello",), (None,)], "text string")
    found = frame.select(dat_spark.udf(unchanged, dat_spark.from_texts(logged))("text").alias("e"))
    (row,) = found.where("size(e) > 0").selectExpr("e[0].text", "e[0].confidence").collect()
    assert tuple(row) == ("Anna", None)
    assert sorted((tmp_path / "log").read_text().splitlines()) == ["Hello", "Hi Anna"]


def test_a_wrong_option_is_named_before_any_row_is_read(spark, repair):
    with pytest.raises(ConfigError, match="'replacement' is not an option"):
        dat_spark.udf(repair, TAGGER, replacement="mask")
    with pytest.raises(ConfigError, match="names FOOD"):
        dat_spark.udf(repair, TAGGER, redact="FOOD")


@pytest.mark.parametrize("format", [None, pytest.param("delta", marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore:the model was learned with another")
def test_a_job_goes_from_table_to_table(spark, repair, tickets, format):
    options = {"output": "table:support.names", "output_format": format, "entities": True}
    summary = dat_spark.tag(repair, tickets, TAGGER, **options)
    expected = sorted(entity["text"] for own in entities_of_tag(repair) for entity in own or ())
    assert summary["entities"] == len(expected)
    with pytest.raises(OutputError, match="exists already"):
        dat_spark.tag(repair, tickets, TAGGER, **options)
    failing = dat_spark.from_texts(lambda texts: 1 / 0, attempts=1)
    with pytest.raises(dat_spark.DatSparkError, match="ZeroDivisionError"):
        dat_spark.tag(repair, tickets, failing, overwrite=True, **options)
    assert sorted(row.text for row in spark.table("support.names").collect()) == expected
    dat_spark.tag(repair, tickets, TAGGER, overwrite=True, threshold=1, **options)
    assert spark.table("support.names").count() == 0


def test_a_table_of_the_users_is_never_replaced(spark, repair, tickets):
    with pytest.raises(OutputError, match="is an input of this job"):
        dat_spark.tag(repair, tickets, TAGGER, output=tickets, overwrite=True)
    with pytest.raises(OutputError, match="a table that this job did not write"):
        dat_spark.tag(repair, [["Hi"]], TAGGER, output=tickets, overwrite=True)
    assert spark.table("support.tickets").count() == len(TEXTS)
    with pytest.raises(InputError, match=r"table:support.none: .*cannot be found"):
        dat_spark.tag(repair, "table:support.none", TAGGER)
    with pytest.raises(ConfigError, match="needs Spark"):
        dat_spark.tag(repair, tickets, TAGGER, in_process=True)


@pytest.mark.slow
def test_commands_take_tables(spark, cli, tickets):
    flags = ("--no-tracking", "--tagger", TAGGER, "--model=model")
    assert cli("learn", "--target", tickets, *flags).returncode == 0
    assert cli("redact", "--input", tickets, "--output=table:support.safe", *flags).returncode == 0
    texts = [row.redacted_text for row in spark.table("support.safe").collect()]
    assert len(texts) == len(TEXTS)
    assert any("[PERSON]" in text for text in filter(None, texts))


@pytest.mark.slow
def test_a_table_that_one_command_writes_is_there_for_the_next(program, repair, tmp_path):
    repair.save(tmp_path / "model")
    (tmp_path / "a.txt").write_text(TEXTS[0])
    flags = ("--no-tracking", "--tagger", TAGGER, "--model=model")
    done = program("translate", "--input=a.txt", "--output=table:rewritten", *flags[::3])
    assert done.returncode == 0, done.stderr
    done = program("tag", "--input=table:rewritten", "--entities", *flags)
    assert "OSLO" in done.stdout, done.stderr


@pytest.mark.slow
@pytest.mark.skipif(pyspark.__version__ < "4", reason="pyspark 3.5 has no Connect server")
def test_it_all_works_over_spark_connect(repair, tmp_path):
    repair.save(tmp_path / "model")
    script = """if True:
        import json, sys, dat_spark
        from pyspark.sql import SparkSession
        address, model, tagger, texts = sys.argv[1:]
        spark = SparkSession.builder.remote(address).getOrCreate()
        rows = spark.createDataFrame(list(enumerate(json.loads(texts))), "id int, text string")
        rows.write.saveAsTable("tickets")
        spark.udf.register("entities", dat_spark.udf(model, tagger))
        rows = sorted(spark.sql("SELECT id, entities(text) e FROM tickets").collect())
        limited = dat_spark.from_texts(lambda texts: [[("Oslo", "LOC")] for _ in texts], rate=50)
        summary = dat_spark.tag(model, "table:tickets", limited, output="table:tagged")
        found = [row.asDict(True)["e"] for row in rows]
        print(json.dumps([found, summary, spark.table("tagged").count()]))
    """
    with servers.connect_server(tmp_path) as address:
        given = [address, tmp_path / "model", TAGGER, json.dumps(TEXTS)]
        printed = subprocess.check_output([sys.executable, "-c", script, *given])
    found, summary, sentences = json.loads(printed)
    assert found == entities_of_tag(repair)
    assert summary["sentences"] == sentences > 0
