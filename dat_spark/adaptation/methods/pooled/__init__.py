"""Pool the evidence for each new word, and put known names in place of new ones.

1. One pass over the target counts each rare word's contexts: both neighbours, two words to one
   side, single words up to three away, and the neighbours' case. A logistic regression, fitted on
   the source's own rare words, turns these counts and the word's form into odds for each label.
   The counts add by key, and the driver gets the 300,000 commonest words.
2. The span tagger finds spans from those odds, the form, the nearest words, and how the source
   labelled the word or its variants. It is trained as if each quarter of the source were a new
   domain, with more words hidden at random. Both are fitted on at most 30,000 source sentences. A
   word that is first met at translation time is judged by its form and its sentence.
3. A span needs the probability `min_confidence`. It needs 0.9 in text with under three quarters of
   the source's share of its 100 commonest words. Where the source's names take many forms, as genes
   do, a new word needs from 0.25, if met once, down to 0.06. With plain tags, pooling must change
   the tag that the sentence alone suggests, by a wide margin.
4. A stand-in's first and last words hardly occur in any other role.

`model.table` lists the words that the pooled odds alone would rewrite. Where the target's first
2,000 sentences are all in one case, the span tagger and the source's language model decide together
which words had capitals. Such a model leaves sentences in mixed case alone. If the source is in
lower case, the target is lower-cased.
"""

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
