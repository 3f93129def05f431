"""Encoders, which go beside a frozen model and give only vectors. Their SPEC is NAME#encoder."""

import os
from collections.abc import Sequence
from typing import Any

from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.multilingual import Multilingual
from dat_spark.frozen.specs import as_tagger, load_tagger
from dat_spark.frozen.transformer import ENCODER

_SUFFIX = f"#{ENCODER}"
# The encoders that `learn` suggests. They are small, and their licence is Apache 2.0.
_ENGLISH = "onnx-int8:sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "onnx-int8:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def with_encoders(tagger: Any, encoder: Any = None) -> Adapter:
    """`as_tagger`, with this encoder beside it, and any that are in its list.

    With no frozen model, the encoder stands in for one that finds nothing.
    """
    if not isinstance(encoder, str | os.PathLike | None):
        raise ConfigError(f"the encoder is a {type(encoder).__name__}; give its name or folder")
    given = tagger if isinstance(tagger, list) else [] if tagger is None else [tagger]
    specs = [] if encoder is None else [os.fspath(encoder).removesuffix(_SUFFIX) + _SUFFIX]
    encoders = [load_tagger(spec) for spec in (*specs, *filter(_names_an_encoder, given))]
    if not encoders:
        return as_tagger(tagger)
    others = [each for each in given if not _names_an_encoder(each)]
    if not others:
        return encoders[0]
    return beside(as_tagger(others if isinstance(tagger, list) else tagger), encoders)


def beside(tagger: Adapter, encoders: Sequence[Adapter]) -> Adapter:
    """The frozen model, or that of each language, with these encoders."""
    if not (encoders and tagger.by_language):
        return tagger.beside(encoders) if encoders else tagger
    return Multilingual.of({code: own.beside(encoders) for code, own in tagger.by_language.items()})


def suggested_encoder(tagger: Adapter) -> str | None:
    """None where the frozen model has vectors already."""
    taggers = tagger.by_language.values() or [tagger]
    members = [member for own in taggers for member in (*own.encoders, *own.members.values())]
    if any(member.has_vectors for member in members):
        return None
    return _ENGLISH if {member.language for member in members} <= {"en", None} else _MULTILINGUAL


def _names_an_encoder(given: Any) -> bool:
    return isinstance(given, str) and given.endswith(_SUFFIX)
