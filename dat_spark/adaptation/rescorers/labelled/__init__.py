"""Learn from labelled sentences where names end, which types they are, and which count."""

from dat_spark.adaptation.rescorer import RescorerKind

RESCORER = RescorerKind(
    "labelled",
    ("label_weights", "label_phrases", "label_design", "label_folds", "decoding", "held_out"),
    builder=f"{__name__}.reranking:LabelledRescorer",
    learner=f"{__name__}.learning:learn_from_labels",
    is_tied_to_tagger=True,
)
