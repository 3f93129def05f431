"""The draw of sentences to label. It is stored beside them, and holds hashes and no text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints, hash_strings
from dat_spark.corpus.text.labels import entity_spans, usual_type
from dat_spark.errors import InputError
from dat_spark.evaluation.assess.estimates import Draw
from dat_spark.io.location import Location, PathLike

FILE = "draw.json"
_VERSION = 1


@dataclass(frozen=True)
class StoredDraw:
    """A unit is a distinct sentence of a sample, which was this `share` of the corpus."""

    draw: Draw
    keys: Ints
    copies: Ints
    # The `label_hashes` of the labels with which each is handed out.
    filled_in: Ints
    share: float

    def units_of(self, keys: Ints) -> Ints:
        """-1 for a sentence that was not in the sample."""
        return np.array([self._units.get(key, -1) for key in keys.tolist()], np.int64)

    @cached_property
    def ranks(self) -> Ints:
        return np.argsort(self.draw.order)

    def to_json(self) -> str:
        columns: dict[str, Any] = {"sizes": self.draw.sizes, "priorities": self.draw.priorities}
        columns |= {"keys": self.keys, "copies": self.copies, "filled_in": self.filled_in}
        lists = {name: column.tolist() for name, column in columns.items()}
        return json.dumps({"format_version": _VERSION, "share": self.share, **lists})

    @classmethod
    def beside(cls, files: Sequence[PathLike], folder: PathLike | None = None) -> Self | None:
        """The one in the folder of these files, or else in `folder`."""
        folders = [Location.of(file).resolved().parent for file in files]
        places = (each / FILE for each in folders + ([Location.of(folder)] if folder else []))
        if (place := next((p for p in places if p.entry() is not None), None)) is None:
            return None
        try:
            stored = json.loads(place.read_bytes())
            if stored["format_version"] <= _VERSION:
                return cls._from_stored(stored)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{place} is damaged ({error}); move it away") from error
        raise InputError(f"{place} is of a later release; upgrade dat_spark")

    @classmethod
    def _from_stored(cls, stored: dict[str, Any]) -> Self:
        draw = Draw.ranked(np.array(stored["sizes"], float), np.array(stored["priorities"], float))
        keys, copies, filled_in = (
            np.array(stored[name], np.int64) for name in ("keys", "copies", "filled_in")
        )
        return cls(draw, keys, copies, filled_in, stored["share"])

    @cached_property
    def _units(self) -> dict[int, int]:
        return {key: unit for unit, key in enumerate(self.keys.tolist())}


def label_hashes(sentences: Sequence[Sequence[str]]) -> Ints:
    """The same after PERSON is replaced by PER throughout, which corrects nothing."""
    spans = (
        sorted((a, b, usual_type(kind)) for a, b, kind in entity_spans(own)) for own in sentences
    )
    return hash_strings(pa.array(map(repr, spans), pa.string()))
