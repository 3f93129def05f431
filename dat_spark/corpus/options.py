"""How a corpus is to be read."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args

from dat_spark.errors import ConfigError

FormatName = Literal[
    "conll", "conllu", "pairs", "tokens", "text", "jsonl", "csv", "xlsx", "parquet", "delta", "warc"
]
Quoting = Literal["double", "backslash", "none"]
Style = Literal["words", "clitics", "hyphens", "elisions", "punctuation"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Whatever is None is worked out from the file. docs/formats.md describes each option."""

    format: FormatName | None = None
    word_column: str | int | None = None
    label_column: str | int | None = None
    text_column: str | None = None
    id_column: str | None = None
    label_names: tuple[str, ...] = ()
    encoding: str = "utf-8"
    quoting: Quoting | None = None
    sheet: str | None = None
    tokenisation: Style = "clitics"
    languages: tuple[str, ...] = ()
    crawl_root: str | None = None
    max_document_bytes: int = 16 << 20
    max_sentence_tokens: int = 10_000
    max_json_depth: int = 100
    max_decompression_ratio: int = 500

    # Not a field, because a job decides it and no user does. See `keeping_blank`.
    keeps_blank = False

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """`language` is the flag's name for `languages`, and may be a single one."""
        if (language := keywords.pop("language", None)) is not None:
            keywords["languages"] = [language] if isinstance(language, str) else language
        if unknown := keywords.keys() - {field.name for field in fields(cls)}:
            raise ConfigError(f"{min(unknown)!r} is not an option of reading")
        return cls(**keywords)

    def __post_init__(self) -> None:
        chosen = (self.format, FormatName), (self.tokenisation, Style), (self.quoting, Quoting)
        for value, choices in chosen:
            if value is not None and value not in get_args(choices):
                raise ConfigError(f"{value!r} is not one of {', '.join(get_args(choices))}")
        if isinstance(self.languages, str):
            raise ConfigError(f"languages is a list, such as [{self.languages!r}]")
        names: str | tuple[str, ...] = self.label_names or ()
        names = tuple(map(str.strip, names.split(",") if isinstance(names, str) else names))
        # Callers give lists, and options are keys of caches.
        object.__setattr__(self, "label_names", names)
        object.__setattr__(self, "languages", tuple(self.languages or ()))
        for language in self.languages:
            from dat_spark.corpus.text.languages import code_of  # Its tables load slowly.

            if code_of(language) is None:
                raise ConfigError(f"--language {language}: give a code, such as en")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ConfigError(f"{self.encoding!r} is not a known encoding") from None

    @property
    def wants_labels(self) -> bool:
        return self.label_column != "none"

    def keeping_blank(self) -> "ReadOptions":
        """The same options for a job that gives every row of a table back.

        A record whose text or words are blank or null then gives one row with no tokens.
        """
        return _KeepingBlank(**vars(self))


class _KeepingBlank(ReadOptions):
    keeps_blank = True
