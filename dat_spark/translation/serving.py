from dat_spark.adaptation.serving.translation import answered

__all__ = ["answered"]
