from dat_spark.adaptation.serving import answered

__all__ = ["answered"]
