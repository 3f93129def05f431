import re
from collections import Counter

import pyarrow as pa

from dat_spark.corpus.text.labels import Span


def learn(model, inputs):
    words = Counter(inputs.target.collect()["tokens"].combine_chunks().flatten().to_pylist())
    return {"months": pa.table({"word": [words.most_common(1)[0][0]]})}


class Months:
    def __init__(self, model):
        self.word = model.tables["months"]["word"][0].as_py()

    def __call__(self, evidence, scores):
        uses = re.finditer(re.escape(self.word), evidence.documents.text)
        return scores | {Span(*use.span(), "MONTH"): 0.9 for use in uses}
