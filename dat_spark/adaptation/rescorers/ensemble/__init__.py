"""With several frozen models, rescore each one's answers by its own tables, and average them."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind(
    "ensemble",
    ("ensemble", "member_pool", "member_plausibility", "member_name_types"),
    builder=f"{__name__}.members:EnsembleRescorer",
    learner=f"{__name__}.members:learn_members",
    is_tied_to_tagger=True,
)
