"""Pool the frozen model's answers for each phrase over the target, and rescore its uses by them."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind(
    "pooled",
    ("pool",),
    builder=f"{__name__}.votes:PhraseVotes",
    learner=f"{__name__}.counting:learn_pool",
    is_tied_to_tagger=True,
)
