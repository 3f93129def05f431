from dat_spark.adaptation.model import Model

__all__ = ["Model"]
