"""Made-up treebanks. Domains lie on a line, and share more words the nearer they are."""

import random

import pyarrow as pa

from dat_spark.mixture.parser.source import TREEBANK

DOMAINS = ["d0", "d1", "d2", "d3", "d4"]

# Tag, head and relation of each word. Only the words tell patterns of one length apart.
_PATTERNS = [
    "NOUN 2 nsubj, VERB 0 root, NOUN 2 obj",
    "ADJ 2 amod, NOUN 3 nsubj, VERB 0 root",
    "VERB 0 root, ADJ 3 amod, NOUN 1 obj",
    "NOUN 2 compound, NOUN 3 nsubj, VERB 0 root, NOUN 3 obj",
    "NOUN 2 nsubj, VERB 0 root, ADJ 4 amod, NOUN 2 obj",
]


def treebank(domain, sentences=150, seed=0, object="obj"):
    draw, rows = random.Random(f"{domain} {seed}"), []
    for index in range(sentences):
        tags, heads, relations = zip(
            *map(str.split, draw.choice(_PATTERNS).replace("obj", object).split(",")), strict=True
        )
        words = [_word(tag, 4 * int(domain[1:]) + draw.randrange(10)) for tag in tags]
        rows.append(
            {
                "document_id": domain,
                "sentence_index": index,
                "tokens": [*words, "."],
                "labels": [*tags, "PUNCT"],
                "heads": [*map(int, heads), heads.index("0") + 1],
                "relations": [*relations, "punct"],
            }
        )
    return pa.Table.from_pylist(rows, TREEBANK)


def _word(tag, number):
    return "".join(random.Random(f"{tag} {number}").choices("abcdefghijklmnopqrstuvwxyz", k=6))


def in_dialect(domain, sentences=150, seed=0):
    """Domains at one end of the line call an object `obj`, and those at the other `iobj`."""
    return treebank(domain, sentences, seed, "obj" if int(domain[1:]) < 2 else "iobj")
