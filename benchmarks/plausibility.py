"""Fit the weights of the rescorer `plausibility`, on the development halves of the messy corpora.

It prints them as adaptation/rescorers/plausibility/weights.py has them.
"""

import numpy as np
from cached_tagger import CachedTagger
from labelled_corpora import BLOCK, DISTILBERT, LANGUAGES, MESSY, RAW, Corpus
from sklearn.linear_model import LogisticRegression

from dat_spark.adaptation.prediction.predict import predict

# It moves the best threshold of these probabilities to that of `repair`.
SHIFT = 0.45


def examples(corpus: Corpus, spec: str, with_source: bool) -> tuple[dict, np.ndarray]:
    """The features of the spans whose type is scored, and whether each is right."""
    tagger = CachedTagger.of(spec)
    model = corpus.learned(tagger, with_source)
    prediction = predict(model, corpus.documents(model), tagger)
    spans, features = model.rescorers["plausibility"].candidates(
        prediction.evidence, prediction.steps["pooled"]
    )
    gold, keys = corpus.entities(), corpus.as_scored(prediction.evidence.documents, spans)
    types, block = {entity[-1] for entity in gold}, 1 if corpus.is_raw else BLOCK
    is_used = np.array(
        [bool(key) and key[-1] in types and key[0] // block % 2 == 0 for key in keys]
    )
    return {name: values[is_used] for name, values in features.items()}, np.array(
        [key in gold for key in keys]
    )[is_used]


def fitted(runs: list[tuple[Corpus, str, bool]]) -> dict[str, float]:
    """Each run counts alike."""
    features, is_right = zip(*(examples(*run) for run in runs), strict=True)
    matrix = np.vstack([np.column_stack(list(each.values())) for each in features])
    importance = np.concatenate(
        [
            np.full(len(y), 600 / len(run[0].entities()))
            for y, run in zip(is_right, runs, strict=True)
        ]
    )
    model = LogisticRegression(C=0.3, fit_intercept=False, max_iter=500)
    weights = dict(
        zip(
            features[0],
            model.fit(matrix, np.concatenate(is_right), importance).coef_[0],
            strict=True,
        )
    )
    return weights | {"bias": weights["bias"] + SHIFT}


if __name__ == "__main__":
    english = RAW + MESSY
    columns = [
        fitted([(corpus, DISTILBERT, True) for corpus in english]),
        fitted(
            [(c, c.spacy, True) for c in english + LANGUAGES]
            + [(c, c.spacy, False) for c in LANGUAGES]
        ),
        fitted([(corpus, corpus.spacy, False) for corpus in english]),
    ]
    for name in columns[0]:
        print(f'    "{name}": ({", ".join(f"{column[name]:.2f}" for column in columns)}),')
