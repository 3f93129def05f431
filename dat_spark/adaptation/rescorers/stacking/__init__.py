"""Weigh the frozen model's answers against those of `pooled`'s own span tagger."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind(
    "span tagger", ("stacking", "phrases", "shapes"), builder=f"{__name__}.stacker:Stacker"
)
