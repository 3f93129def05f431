"""No rewriting: for a reviewer's answers alone, and for text on which nothing else helps."""

from dat_spark.adaptation.method import Method, MethodSettings


class NoSettings(MethodSettings):
    pass


METHOD = Method(
    "none",
    NoSettings,
    learner=f"{__name__}.identity:learn_nothing",
    rewriters={"none": f"{__name__}.identity:Identity"},
    needs_source=False,
)
