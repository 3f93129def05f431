"""Weigh each name by how the source and the target write its words."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind(
    "plausibility",
    ("plausibility", "name_types"),
    builder=f"{__name__}.weighing:Plausibility",
    learner=f"{__name__}.weighing:learn_name_types",
    is_tied_to_tagger=True,
)
