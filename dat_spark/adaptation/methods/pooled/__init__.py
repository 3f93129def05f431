"""Pool the evidence for each new word, and put known names in place of new ones."""

from pydantic import Field, PositiveInt

from dat_spark.adaptation.method import Method, WordTranslationSettings


class PooledSettings(WordTranslationSettings):
    min_confidence: float = Field(
        0.5, ge=0.05, le=1, description="Pooled: the probability that a rewrite needs."
    )
    tagger_sentences: PositiveInt = Field(
        5_000, description="Pooled: sentences of each corpus for the tagger."
    )


METHOD = Method(
    "pooled",
    PooledSettings,
    learner=f"{__name__}.learning:learn_pooled",
    rewriters={"pooled": f"{__name__}.rewriter:PooledRewriter"},
    safer_settings=[{"min_confidence": 0.7}, {"min_confidence": 0.9}],
    migration=f"{__name__}.migration:migrated",
)
