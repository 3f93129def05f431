"""The mixable model of one source: its treebank, its weights, and the folder that holds several."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dat_spark.corpus.dataset import summed
from dat_spark.corpus.schema import LABELS, SENTENCE, TREES, with_columns
from dat_spark.errors import InputError, ModelError
from dat_spark.io.location import Location, PathLike
from dat_spark.io.stored import MANIFEST, Format
from dat_spark.mixture.parser.features import ARC_BUCKETS, LABEL_BUCKETS, MAX_TOKENS

TAGGER, ARCS, LABELLER = PARTS = ("tagger", "arcs", "labeller")
BUCKETS = {TAGGER: LABEL_BUCKETS, ARCS: ARC_BUCKETS, LABELLER: LABEL_BUCKETS}
ARC_LABEL = ""
PARAMETERS = pa.schema(
    {"part": pa.string(), "label": pa.string(), "bucket": pa.int32(), "weight": pa.float32()}
)


ANNOTATIONS = ("labels", "heads", "relations")
TREEBANK = pa.schema(SENTENCE + LABELS + TREES)

FORMAT = Format("mixable model", 2)
SHARED_FORMAT = Format("shared model", 1)
# No source's folder has a dot in its name.
_SHARED_PREFIX = "shared."


@dataclass(frozen=True)
class Matrices:
    """Each part's weights as [bucket, label]."""

    labels: Mapping[str, Sequence[str]]
    weights: Mapping[str, sparse.csr_array]

    @classmethod
    def of(cls, parameters: pa.Table, tags: Sequence[str], relations: Sequence[str]) -> Self:
        """Rows of `PARAMETERS` for the same weight are added up."""
        labels = {TAGGER: tags, ARCS: [ARC_LABEL], LABELLER: relations}
        weights = {}
        for part, names in labels.items():
            rows = parameters.filter(pc.equal(parameters["part"], part))
            places = pc.index_in(rows["label"], pa.array(names, pa.string())).to_numpy()
            entries = (rows["weight"].to_numpy(), (rows["bucket"].to_numpy(), places))
            weights[part] = sparse.csr_array(entries, shape=(BUCKETS[part], len(names)))
        return cls(labels, weights)


def labels_in(treebanks: Sequence[pa.Table], parameters: Sequence[pa.Table]) -> list[list[str]]:
    """The tags, and then the relations, that some treebanks and tables of weights have."""
    found = []
    for column, part in (("labels", TAGGER), ("relations", LABELLER)):
        columns = [pc.list_flatten(treebank[column]) for treebank in treebanks]
        columns += [table["label"].filter(pc.equal(table["part"], part)) for table in parameters]
        found.append(sorted({label for each in columns for label in each.unique().to_pylist()}))
    return found


def scaled(parameters: pa.Table, factor: float) -> pa.Table:
    return with_columns(parameters, weight=parameters["weight"].to_numpy() * np.float32(factor))


def added(parameters: Iterable[pa.Table]) -> pa.Table:
    return summed(pa.concat_tables(parameters), "part", "label", "bucket")


def check_treebank(name: str, treebank: pa.Table) -> None:
    """Raise unless every token has a tag, a relation, and a head within its sentence."""
    if missing := [column for column in ANNOTATIONS if column not in treebank.column_names]:
        raise InputError(f"{name} has no {' or '.join(missing)}: a treebank (CoNLL-U) is needed")
    lengths = pc.list_value_length(treebank["tokens"]).fill_null(0).to_numpy()
    if not ((lengths > 0) & (lengths <= MAX_TOKENS)).any():
        raise InputError(f"{name} has no sentence of 1 to {MAX_TOKENS} tokens")
    sentence_of = np.repeat(np.arange(len(lengths)), lengths)
    for column in ANNOTATIONS:
        counted = pc.list_value_length(treebank[column]).fill_null(0).to_numpy()
        _refuse(name, np.flatnonzero(counted != lengths), f"lacks {column} for some tokens")
        empty = pc.list_flatten(treebank[column]).is_null().to_numpy(zero_copy_only=False)
        _refuse(name, sentence_of[empty], f"lacks {column} for some tokens")
    heads = pc.list_flatten(treebank["heads"]).to_numpy()
    outside = (heads < 0) | (heads > lengths[sentence_of])
    _refuse(name, sentence_of[outside], "has a head outside the sentence")


def _refuse(name: str, sentences: np.ndarray, cause: str) -> None:
    if len(sentences):
        raise InputError(f"{name}: sentence {sentences[0] + 1} {cause}")


def trainable(sentences: pa.Table) -> pa.Table:
    """Those of 1 to `MAX_TOKENS` tokens."""
    length = pc.list_value_length(pc.field("tokens"))
    return sentences.filter((length > 0) & (length <= MAX_TOKENS))


@dataclass(frozen=True)
class SharedModel:
    """Trained on several treebanks together. It is stored once, beside their corrections."""

    id: str
    """A hash of the rest, which names its folder."""
    sources: tuple[str, ...]
    parameters: pa.Table


@dataclass(frozen=True)
class SourceModel:
    name: str
    sentences: pa.Table
    """What it was trained on: divergence is measured against it, and resampling draws from it."""
    parameters: pa.Table
    """Its correction to `shared`, or the whole model if it was trained separately."""
    teachers: tuple[str, ...] = ()
    """The sources that labelled `sentences`, if they are model-labelled."""
    shared: SharedModel | None = None


def model_folders(folder: PathLike) -> dict[str, Location]:
    """Where each source is, in order of name. A missing folder has none."""
    places = [entry.location.parent for entry in Location.of(folder).glob(f"*/{MANIFEST}")]
    places = [place for place in places if not place.name.startswith((".", _SHARED_PREFIX))]
    by_name = {FORMAT.manifest(place)["details"]["name"]: place for place in places}
    if len(by_name) < len(places):
        raise ModelError(f"{folder}: two models have the same name; remove the copy")
    return dict(sorted(by_name.items()))


def folder_for(folder: PathLike, name: str) -> Location:
    """The subfolder of a new source, whatever signs its name has."""
    return Location.of(folder) / quote(name, safe="").replace(".", "%2E")


def load_models(folder: PathLike) -> dict[str, SourceModel]:
    """The models in a folder's subfolders, in order of name."""

    @cache
    def shared(id: str) -> SharedModel:
        stored = SHARED_FORMAT.load(_shared_folder(folder, id))
        return SharedModel(id, tuple(stored.details["sources"]), stored.tables["parameters"])

    models = {}
    for name, place in model_folders(folder).items():
        stored = FORMAT.load(place)
        teachers, id = tuple(stored.details["teachers"]), stored.details.get("shared")
        tables = stored.tables["sentences"], stored.tables["parameters"]
        models[name] = SourceModel(name, *tables, teachers, shared(id) if id else None)
    if not models:
        raise ModelError(f"{folder}: no mixable models here; `dat-spark mixture train` makes them")
    return models


def save_models(folder: PathLike, models: Mapping[str, SourceModel]) -> None:
    """Add or replace these sources, and remove a shared model that only the replaced ones used.

    A shared model is named after its content, so the folder can be loaded at every step.
    """
    places, used_before = model_folders(folder), _shared_in_use(folder)
    for name, model in models.items():
        shared = model.shared
        if shared and not ((place := _shared_folder(folder, shared.id)) / MANIFEST).exists():
            SHARED_FORMAT.save(
                place, {"sources": shared.sources}, {"parameters": shared.parameters}
            )
        origin = {"teachers": model.teachers, "shared": shared and shared.id}
        details = {"name": name, "model_labelled": bool(model.teachers), **origin}
        tables = {"sentences": model.sentences, "parameters": model.parameters}
        FORMAT.save(places.get(name) or folder_for(folder, name), details, tables, overwrite=True)
    for id in used_before - _shared_in_use(folder):
        _shared_folder(folder, id).remove()


def common_shared(models: Iterable[SourceModel]) -> SharedModel | None:
    """The shared model, if all of these have the same one."""
    by_id = {model.shared and model.shared.id: model.shared for model in models}
    return next(iter(by_id.values())) if len(by_id) == 1 else None


def _shared_in_use(folder: PathLike) -> set[str]:
    details = (FORMAT.manifest(place)["details"] for place in model_folders(folder).values())
    return {id for each in details if (id := each.get("shared")) and id.isalnum()}


def _shared_folder(folder: PathLike, id: str) -> Location:
    return Location.of(folder) / f"{_SHARED_PREFIX}{id}"
