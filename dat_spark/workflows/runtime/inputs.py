"""What a job is going to read. The choice of its engine and its jars depends on that."""

import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File, find
from dat_spark.corpus.reading.manifests import is_manifest
from dat_spark.corpus.reading.plan import is_delta
from dat_spark.errors import InputError
from dat_spark.io.protection import protect
from dat_spark.workflows.runtime.corpora import Corpus, paths_of, session_of

if TYPE_CHECKING:
    from dat_spark.spark.session import Session

_PACKED = {"gz", "gzip", "zst", "zstd", "bz2", "xz", "zip", "xlsx", "parquet"}
_PACKED_RATIO = 4
# What ends in a file's ending or names a folder is taken for a path, whatever its spaces.
_PATH = re.compile(r"\S*|.*\.\w{2,8}|(?:[.~/]|[\w.-]+:?[/\\]).*")


@dataclass
class Inputs:
    files: dict[str, list[File]] = field(default_factory=dict)
    delta_tables: list[str] = field(default_factory=list)
    # Of the first DataFrame among them.
    session: "Session | None" = None

    def add(self, corpus: Corpus, options: ReadOptions) -> None:
        """Fail if it is missing, and from now on refuse to replace it."""
        self.session = self.session or session_of(corpus)
        for path in paths_of(corpus):
            if path in self.files or path in self.delta_tables:
                continue
            _refuse_text(path)
            if is_delta(path, options):
                self.delta_tables.append(path)
                protect([path])
            else:
                self.files[path] = find(path)
                protect(file.path for file in self.files[path])

    def are_small(self, most_bytes: float) -> bool:
        """Whether they are known to hold about this much text at most."""
        files = [file for found in self.files.values() for file in found]
        size = sum(f.size * (_PACKED_RATIO if _PACKED & set(f.suffixes) else 1) for f in files)
        is_known = not (self.delta_tables or self.session or any(map(is_manifest, files)))
        return is_known and size <= most_bytes


def _refuse_text(path: str) -> None:
    """The message does not repeat it, since it may be personal."""
    if not _PATH.fullmatch(path) and not os.path.exists(path):  # noqa: PTH110
        raise InputError(
            "a string names a file or folder, and this one seems to be text; for texts, call "
            "dat_spark.pipeline(model, tagger)(texts), or give a table with a column `text`"
        )
