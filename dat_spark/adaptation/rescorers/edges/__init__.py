"""Trim punctuation from spans of tokens. Only `repair` models of format version 2 do."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind("trimmed", ("edges",), builder=f"{__name__}.trimming:EdgeTrimmer")
