"""Under a budget, a small network answers the sentences of which it is sure."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind(
    "student",
    ("student", "student_layers", "student_features", "student_words"),
    builder=f"{__name__}.answering:Student",
    is_tied_to_tagger=True,
)
