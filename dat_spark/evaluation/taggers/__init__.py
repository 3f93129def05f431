"""Frozen models behind one interface: sentences in, labels out."""

from pkgutil import resolve_name

from dat_spark.evaluation.crf import Crf
from dat_spark.translation.rewriter import Tagger


def load_tagger(spec: str) -> Tagger:
    tagger: Tagger = resolve_name(spec) if ":" in spec else Crf.load(spec)
    return tagger
