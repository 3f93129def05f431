"""Two small made-up domains, for examples. No real text or real gene is meant by them.

Both write the same kinds of sentence. The source names its genes like plain words, and the target
like the codes that the source uses for methods, so a tagger of the source misses them.
"""

import random
from collections.abc import Callable
from typing import Literal

import pyarrow as pa

from dat_spark.corpus.schema import LABELS, SENTENCE

Domain = Literal["source", "target"]

# NAME takes a gene, METHOD a method, and EITHER a gene or a method.
_SENTENCES = [
    "the NAME gene is expressed in TISSUE cells .",
    "mutations in NAME cause defects in the TISSUE .",
    "we cloned the NAME locus from the TISSUE .",
    "NAME encodes a protein of the TISSUE .",
    "loss of NAME function blocks TISSUE growth .",
    "samples were tested by METHOD after two days .",
    "the METHOD assay was run on TISSUE tissue .",
    "we studied EITHER in the adult TISSUE .",
    "EITHER was important for the TISSUE .",
    "little is known about EITHER in the TISSUE .",
    "these results with EITHER were confirmed twice .",
]
_METHODS = ["PCR", "ELISA", "FISH", "NMR", "HPLC", "FACS", "RT-PCR", "SDS-PAGE", "H2O2", "CO2"]
_TISSUES = {
    "source": ["wing", "larva", "antenna", "eye", "gut", "muscle", "brain"],
    "target": ["liver", "kidney", "spleen", "eye", "gut", "muscle", "brain"],
}
_GENES = 120


def synthetic_corpus(
    domain: Domain, sentences: int = 1_500, seed: int = 0, *, rare_tissues: int = 0
) -> pa.Table:
    """Sentences with BIO labels. The seed changes the sentences, and not the domain's genes.

    Without `rare_tissues`, which are made-up words, every rare word is a gene, as in no real text.
    """
    tissues = [_word_like(random.Random(f"tissue {number}")) for number in range(rare_tissues)]
    genes = [_NAMERS[domain](random.Random(number)) for number in range(_GENES)]
    draw = random.Random(f"{domain} {seed}")
    rows = []
    for index in range(sentences):
        slots = draw.choice(_SENTENCES).replace("EITHER", draw.choice(["NAME", "METHOD"])).split()
        fillers = {"NAME": genes, "METHOD": _METHODS, "TISSUE": _TISSUES[domain] + tissues}
        rows.append(
            {
                "document_id": f"synthetic {domain}",
                "sentence_index": index,
                "tokens": [draw.choice(fillers.get(slot, [slot])) for slot in slots],
                "labels": ["B-GENE" if slot == "NAME" else "O" for slot in slots],
            }
        )
    return pa.Table.from_pylist(rows, pa.schema(SENTENCE + LABELS))


def _word_like(draw: random.Random) -> str:
    syllables = (draw.choice("bdfgklmprstvz") + draw.choice("aeiou") for _ in range(3))
    return "".join(syllables)


def _code_like(draw: random.Random) -> str:
    return "".join(draw.choices("BCDFGHKLMNPRSTX", k=3)) + str(draw.randint(1, 9))


_NAMERS: dict[Domain, Callable[[random.Random], str]] = {"source": _word_like, "target": _code_like}
