"""`udf`: a model as a function of Spark's own, for DataFrames and SQL."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import pyarrow as pa

from dat_spark.adaptation.decoding import Threshold
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.serving import Pipeline
from dat_spark.corpus.dataset import Shared
from dat_spark.errors import ConfigError
from dat_spark.io.location import PathLike
from dat_spark.spark.session import running_session
from dat_spark.spark.shipping import share, ship_package
from dat_spark.spark.versions import array_udf
from dat_spark.workflows.models import pipeline


def udf(
    model: Model | PathLike,
    tagger: Any = None,
    *,
    threshold: Threshold = None,
    cache: PathLike | None = None,
    redact: bool | str | Iterable[str] = False,
    **options: Any,
) -> Any:
    """A Spark function from a string to its entities, or to its redaction. Null gives null.

    It belongs to the Spark session that is running, classic or Connect. A text on which the frozen
    model always fails has null for its entities.

    Args:
        model: A model, or where one is saved.
        tagger: The frozen model, if it is not the one that the model remembers.
        threshold: As in `tag`, or with `redact` as in `redact`.
        cache: As in `tag`.
        redact: Give the redacted text. True hides persons, or name the types to hide.
        **options: With `redact`, its `replacement`, `key` and `keep_types`.

    Example:
        >>> spark.udf.register("entities", udf("model"))  # doctest: +SKIP
        >>> spark.sql("SELECT id, inline(entities(text)) FROM tickets")  # doctest: +SKIP
    """
    if (spark := running_session()) is None:
        raise ConfigError("udf needs a Spark session; start one first")
    find = pipeline(model, tagger, threshold=None if redact else threshold, cache=cache)
    if redact:
        options |= {"types": None if redact is True else redact, "threshold": threshold}
        find.redact([], **options)  # A wrong option is named now, and not by an executor.
    elif options:
        raise ConfigError(f"{min(options)!r} is not an option of udf, unless it is to `redact`")
    ship_package(spark)
    kind = pa.string() if redact else pa.list_(pa.struct(find.fields))
    answers = partial(_answers, share(spark, find), share(spark, options), kind)
    # Spark would otherwise run it once more for each filter on its result.
    return array_udf(answers, pa.string(), kind).asNondeterministic()


def _answers(
    find: Shared[Pipeline], redaction: Shared[dict[str, Any]], kind: pa.DataType, values: pa.Array
) -> pa.Array:
    texts = values.drop_null().cast(pa.string()).to_pylist()
    found = iter(find().redact(texts, **redaction()) if redaction() else find().entities(texts))
    return pa.array([next(found) if given else None for given in values.is_valid().tolist()], kind)
