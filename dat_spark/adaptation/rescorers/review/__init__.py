"""Questions about phrases for a reviewer, and the answers at work."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind(
    "review",
    ("answers", "answer_weights", "doubted_answers"),
    builder=f"{__name__}.applying:ReviewRescorer",
)
