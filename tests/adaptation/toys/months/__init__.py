"""A toy rescorer: the target's commonest word is always a month."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind(
    "months", ("months",), f"{__name__}.marking:Months", f"{__name__}.marking:learn"
)
