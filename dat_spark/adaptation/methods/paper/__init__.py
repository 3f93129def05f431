"""EM over snippets that share a context, and its online form.

The method of "A New Framework for Domain Adaptation without Model Retraining" by Kundu et al.
"""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from dat_spark.adaptation.method import Method, WordTranslationSettings


class PaperSettings(WordTranslationSettings):
    top_k: Literal["auto", "all"] | PositiveInt = Field(
        "auto", description="Paper: snippets kept: auto, all or N."
    )
    iterations: PositiveInt = Field(15, description="Paper: rounds of EM.")
    snippet_length: int = Field(3, ge=1, le=10, description="Paper: words in a snippet.")
    context_words: NonNegativeInt = Field(1, le=10, description="Paper: words on each side.")


METHOD = Method(
    "paper",
    PaperSettings,
    learner=f"{__name__}.learning:learn_paper",
    rewriters={
        "paper": f"{__name__}.rewriter:PaperRewriter",
        "paper online": f"{__name__}.online:OnlineRewriter",
    },
)
