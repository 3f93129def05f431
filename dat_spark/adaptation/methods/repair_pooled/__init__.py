"""`repair`, then `pooled` on the repaired text: for a pretrained model that misses new names."""

from dat_spark.adaptation.method import Method
from dat_spark.adaptation.methods.pooled import PooledSettings
from dat_spark.adaptation.methods.repair import RepairSettings


class RepairPooledSettings(RepairSettings, PooledSettings):
    pass


METHOD = Method(
    "repair+pooled",
    RepairPooledSettings,
    learner=f"{__name__}.chain:learn_chain",
    rewriters={"repair+pooled": f"{__name__}.chain:ChainRewriter"},
    safer_settings=[{"method": "repair"}],
    migration="dat_spark.adaptation.methods.repair.migration:migrated",
)
