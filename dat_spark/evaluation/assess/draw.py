"""The sentences that are drawn for a person to label, and their labels as they come back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, hash_strings
from dat_spark.adaptation.phrases import sentence_keys
from dat_spark.corpus.batch import needed_columns
from dat_spark.corpus.schema import WORDS, with_columns
from dat_spark.corpus.text.labels import OUTSIDE, bio_labels, entity_spans, types_of, usual_type
from dat_spark.errors import InputError, warn
from dat_spark.evaluation.scores import LabelMap
from dat_spark.io.location import Location, PathLike

DRAW_FILE = "draw.json"
_VERSION = 2
_COLUMNS = {"sizes": "f8", "priorities": "f8", "keys": "i8", "copies": "i8", "filled_in": "i8"}

# The end of a file was not looked at if so long a run of right answers is less likely than this.
_UNLIKELY = 0.001
_FEWEST_UNCHANGED, _NAMES_SHOWN = 20, 3


@dataclass(frozen=True)
class Draw:
    """The order in which to label units. It is stored beside them, and holds hashes and no text.

    A unit is a distinct sentence of a sample, which was this `share` of the corpus. A draw that
    follows an `earlier` one has the same units, and those that were labelled by then have no size.
    """

    sizes: Floats
    priorities: Floats
    keys: Ints
    copies: Ints
    # The `label_hashes` of the labels with which each is handed out.
    filled_in: Ints
    share: float
    earlier: "Draw | None" = None

    @classmethod
    def of(cls, sizes: Floats, seed: int | Sequence[int], **units: Any) -> Self:
        """A unit's chance to come early grows with its size. `units` are the other fields."""
        return cls(sizes, sizes / (1 - np.random.default_rng(seed).random(len(sizes))), **units)

    def followed(self, sizes: Floats, filled_in: Ints, done: Ints, seed: int) -> "Draw":
        """A new order for all units but these. A later round that was not begun stays as it is."""
        done = done[done >= 0]
        if self.earlier and not self.sizes[done].any():
            return self
        sizes = np.where(np.isin(np.arange(len(sizes)), done) | (self.sizes == 0), 0, sizes)
        units = {"keys": self.keys, "copies": self.copies, "filled_in": filled_in}
        return Draw.of(sizes, (seed, len(self.rounds)), share=self.share, earlier=self, **units)

    @property
    def rounds(self) -> list["Draw"]:
        """The first draw and each that followed it, up to this one."""
        return [*self.earlier.rounds, self] if self.earlier else [self]

    def rounds_of(self, units: Ints) -> Ints:
        """The last round in which each unit could be drawn."""
        is_open = np.array([each.sizes[units] > 0 for each in self.rounds])
        return np.asarray(len(is_open) - 1 - is_open[::-1].argmax(axis=0))

    @cached_property
    def order(self) -> Ints:
        return np.argsort(-self.priorities, kind="stable")

    @cached_property
    def ranks(self) -> Ints:
        return np.argsort(self.order)

    def probabilities(self, drawn: int) -> Floats:
        """Of each unit's being among the first `drawn`."""
        if drawn >= np.count_nonzero(self.sizes):
            return np.ones(len(self.order))
        return np.asarray(np.minimum(1, self.sizes / self.priorities[self.order[drawn]]))

    def units_of(self, keys: Ints) -> Ints:
        """-1 for a sentence that was not in the sample."""
        units = {key: unit for unit, key in enumerate(self.keys.tolist())}
        return np.array([units.get(key, -1) for key in keys.tolist()], np.int64)

    def to_json(self) -> str:
        return json.dumps({"format_version": _VERSION, **self._plain()})

    @classmethod
    def beside(cls, files: Sequence[PathLike], folder: PathLike | None = None) -> "Draw | None":
        """The one in the folder of these files, or else in `folder`, with its latest round."""
        folders = [Location.of(file).resolved().parent for file in files]
        places = (each / DRAW_FILE for each in folders + ([Location.of(folder)] if folder else []))
        if not (found := [cls._read(place) for place in places if place.entry() is not None]):
            return None
        first = found[0].rounds[0].priorities
        alike = (each for each in found if np.array_equal(each.rounds[0].priorities, first))
        return max(alike, key=lambda each: len(each.rounds))

    @classmethod
    def _read(cls, place: Location) -> "Draw":
        def of_plain(stored: dict[str, Any]) -> Draw:
            columns = {name: np.array(stored[name], kind) for name, kind in _COLUMNS.items()}
            earlier = of_plain(stored["earlier"]) if stored.get("earlier") else None
            return Draw(share=stored["share"], earlier=earlier, **columns)

        try:
            if (stored := json.loads(place.read_bytes()))["format_version"] <= _VERSION:
                return of_plain(stored)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{place} is damaged ({error}); move it away") from error
        raise InputError(f"{place} is of a later release; upgrade dat_spark")

    def _plain(self) -> dict[str, Any]:
        lists = {name: getattr(self, name).tolist() for name in _COLUMNS}
        return {"share": self.share, **lists, "earlier": self.earlier and self.earlier._plain()}


def label_hashes(sentences: Sequence[Sequence[str]]) -> Ints:
    """The same after PERSON is replaced by PER throughout, which corrects nothing."""
    spans = (
        sorted((a, b, usual_type(kind)) for a, b, kind in entity_spans(own)) for own in sentences
    )
    return hash_strings(pa.array(map(repr, spans), pa.string()))


class Corrected(NamedTuple):
    """`units` are the rows' places in the draw, or -1. If `is_untouched`, no label is new."""

    rows: pa.Table
    units: Ints
    is_untouched: bool = False


def corrected(files: Sequence[pa.Table], draw: Draw | None, label_map: LabelMap) -> Corrected:
    """The sentences of these files that a person has labelled.

    Some may be missing, some never looked at, and some may have words that were edited.
    """
    files = [labelled for file in files if len(labelled := _labelled(file))]
    if not files:
        raise InputError(
            "no sentence has labels; correct those that assess wrote, or export the annotations"
        )
    rows = pa.concat_tables(files, promote_options="permissive")
    _require_one_name_a_type(rows, label_map)
    if draw is None:
        return Corrected(rows, np.full(len(rows), -1))
    units = np.concatenate([_units(file, draw) for file in files])
    hashes = label_hashes(rows["labels"].to_pylist())
    as_drawn = [(hashes == own.filled_in[units]) & (own.sizes[units] > 0) for own in draw.rounds]
    is_changed = (units < 0) | ~np.any(as_drawn, axis=0)
    if not is_changed.any() and len(rows) >= _FEWEST_UNCHANGED:
        warn("every label is still the frozen model's own, so the labels seem not to be corrected")
        return Corrected(rows, units, is_untouched=True)
    is_read = _looked_at(np.split(is_changed, np.cumsum([len(file) for file in files])[:-1]))
    if not is_read.all():
        warn(
            f"the last {(~is_read).sum():,} sentences are just as they were filled in, "
            "so they are taken not to be corrected yet, and are left out"
        )
    # Where a sentence stands several times, as drawn and as corrected, its last correction holds.
    best_first = np.lexsort((np.arange(len(rows)), is_changed))[::-1]
    is_kept = units < 0
    is_kept[best_first[np.unique(units[best_first], return_index=True)[1]]] = True
    return Corrected(rows.filter(is_read & is_kept), units[is_read & is_kept])


def with_types_renamed(rows: pa.Table, label_map: LabelMap) -> pa.Table:
    """With BIO labels, and one spelling of each type."""
    marked = [entity_spans(own) for own in label_map.labels(rows["labels"].to_pylist())]
    kinds = {span.type: label_map.renamed(span.type) for spans in marked for span in spans}
    spellings = {name.lower(): name for name in sorted(kinds.values(), reverse=True)}
    labels = []
    for spans, length in zip(marked, pc.list_value_length(rows["labels"]).to_pylist(), strict=True):
        kept = [span for span in sorted(spans) if kinds[span.type] != OUTSIDE]
        renamed = [span._replace(type=spellings[kinds[span.type].lower()]) for span in kept]
        labels.append(bio_labels(renamed, length))
    return with_columns(rows, labels=pa.array(labels, WORDS))


def _labelled(file: pa.Table) -> pa.Table:
    if "labels" not in file.column_names:
        file = with_columns(file, labels=pa.nulls(len(file), WORDS))
    is_missing = file["labels"].is_null()
    if (count := file["labels"].null_count) > 0 and "document_id" in file.column_names:
        names = file["document_id"].filter(is_missing).unique()[:_NAMES_SHOWN].to_pylist()
        warn(
            f"{count:,} sentences were skipped or never annotated, and are left out, "
            f"such as those of {', '.join(map(str, names))}"
        )
    return file.select([*needed_columns(file.schema), "labels"]).filter(pc.invert(is_missing))


def _require_one_name_a_type(rows: pa.Table, label_map: LabelMap) -> None:
    kinds = {label_map.renamed(kind) for kind in types_of(chain(*rows["labels"].to_pylist()))}
    for short, long in combinations(sorted(kinds, key=lambda kind: (len(kind), kind)), 2):
        is_abbreviation = len(short) < len(long) and long.lower().startswith(short.lower())
        if is_abbreviation and usual_type(short) == usual_type(long):
            raise InputError(
                f"the labels have both {short} and {long}; if they mean the same, "
                f"give --label-map {long}={short}"
            )


def _units(file: pa.Table, draw: Draw) -> Ints:
    """Sentences whose words were edited are known by their place between two that were not."""
    units = draw.units_of(sentence_keys(file))
    known = np.flatnonzero(units >= 0)
    if 2 * len(known) <= len(units):
        return units
    draw = draw.rounds[np.bincount(draw.rounds_of(units[known])).argmax()]
    # A sentence's rank less its place is the same throughout a stretch that is as it was drawn.
    shifts = draw.ranks[units[known]] - known
    edited = np.flatnonzero(units < 0)
    before, after = (
        shifts[np.clip(np.searchsorted(known, edited) - step, 0, len(known) - 1)] for step in (1, 0)
    )
    ranks = edited + before
    is_placed = (before == after) & (ranks >= 0) & (ranks < len(draw.keys))
    units[edited[is_placed]] = draw.order[ranks[is_placed]]
    return units


def _looked_at(files: list[Bools]) -> Bools:
    """From whether each sentence of each file was changed."""
    lasts = [int(np.flatnonzero(is_changed).max(initial=-1)) + 1 for is_changed in files]
    unchanged_share = 1 - sum(int(own.sum()) for own in files) / (sum(lasts) + 2)
    return np.concatenate(
        [
            (np.arange(len(own)) < last) | (unchanged_share ** (len(own) - last) >= _UNLIKELY)
            for own, last in zip(files, lasts, strict=True)
        ]
    )
