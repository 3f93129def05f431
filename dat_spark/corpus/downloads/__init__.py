"""Public corpora that `fetch` offers."""

from typing import Literal

CorpusName = Literal["genes", "english", "chinese", "dutch", "french", "german", "spanish"]
