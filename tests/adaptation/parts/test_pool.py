import pyarrow as pa
import pytest

from dat_spark.adaptation.parts.pool.learning import with_plausibility
from dat_spark.adaptation.parts.pool.part import POOL, STEP, Pool
from dat_spark.adaptation.parts.repair.case_model import counted
from dat_spark.corpus.dataset import LocalDataset
from tests.english import english


@pytest.mark.parametrize(
    ("capitals", "names"), [(10, []), (40, ["PERSON"]), (80, ["PERSON", "PRODUCT"])]
)
def test_persons_need_fewer_capitals_than_other_types_to_count_as_names(capitals, names):
    rows = [
        {"key": 1, "capital": has_capital, "type": kind, "count": round(uses / STEP)}
        for kind in ("PERSON", "PRODUCT")
        for has_capital, uses in ((True, capitals), (False, 100 - capitals))
    ]
    source = counted(LocalDataset.of(english(50)), {})
    pool = Pool(pa.Table.from_pylist(rows, POOL))
    assert with_plausibility(pool, source, reads_subwords=False).plausibility.types == names
