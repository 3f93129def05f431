from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dat_spark._util.hash_table import Keys


@given(st.lists(st.integers(0, 9)))
def test_a_repeated_key_is_kept_once_and_a_single_one_is_not(keys):
    repeated = sorted(key for key, count in Counter(keys).items() if count > 1)
    assert Keys.repeated_in(np.array(keys, np.int64)).keys.tolist() == repeated
