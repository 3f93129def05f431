"""Undo how text was written (case, escapes, broken words), and pool the frozen model's answers."""

from pydantic import Field, NonNegativeInt

from dat_spark.adaptation.method import Method, MethodSettings


class RepairSettings(MethodSettings):
    pooled_sentences: NonNegativeInt = Field(
        100_000, description="Repair: sentences of the target whose answers are pooled."
    )


METHOD = Method(
    "repair",
    RepairSettings,
    learner=f"{__name__}.learning:learn_repair",
    rewriters={"repair": f"{__name__}.rewriter:RepairRewriter"},
    needs_source=False,
    safer_settings=[{"pooled_sentences": 0}],
    migration=f"{__name__}.migration:migrated",
)
