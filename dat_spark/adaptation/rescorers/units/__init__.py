"""A handle, link, address or hashtag is a unit of its own, which swallows no word beside it."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind("units", ("units",), builder=f"{__name__}.cutting:UnitCutter")
