"""A toy method, which test_extending.py copies into the package."""

from dat_spark.adaptation.method import Method, MethodSettings


class HyphenSettings(MethodSettings):
    joined_weight: float = 2.0


METHOD = Method(
    "hyphens",
    HyphenSettings,
    learner=f"{__name__}.joining:learn",
    rewriters={"hyphens": f"{__name__}.joining:Joiner"},
    needs_source=False,
)
