"""The user's regular expressions and phrases, each with a type, `O` or `hide`."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind("patterns", ("patterns",), builder=f"{__name__}.applying:PatternRescorer")
