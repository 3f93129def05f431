"""What a rule of the user's own pipeline finds in the text as written is certain."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind("rules", (), builder=f"{__name__}.hits:RuleHits")
