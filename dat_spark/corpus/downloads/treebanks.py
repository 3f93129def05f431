"""Edited text in other languages than English, from the treebanks of Universal Dependencies."""

from pathlib import Path

from dat_spark._util.progress import report
from dat_spark.corpus.downloads.files import fetched, write_text
from dat_spark.errors import InputError
from dat_spark.io.location import PathLike, local_path

ORIGIN = "https://raw.githubusercontent.com/UniversalDependencies"
_RELEASE, _PARTS = "r2.14", ("train", "dev", "test")
# Each language's repository, and the start of its files' names.
TREEBANKS = {
    "chinese": ("UD_Chinese-GSDSimp", "zh_gsdsimp"),
    "dutch": ("UD_Dutch-Alpino", "nl_alpino"),
    "french": ("UD_French-GSD", "fr_gsd"),
    "german": ("UD_German-GSD", "de_gsd"),
    "spanish": ("UD_Spanish-GSD", "es_gsd"),
}
_TEXT = "# text = "


def credits(language: str) -> str:
    name = TREEBANKS[language][0]
    return (
        f"{name}, release {_RELEASE[1:]}, by the contributors that its README names. CC BY-SA 4.0. "
        f"Only the text is kept. From https://github.com/UniversalDependencies/{name}"
    )


def fetch_treebank_text(language: str, folder: PathLike, origin: str = ORIGIN) -> Path:
    """The folder that holds the text and nothing else. Downloads are kept beside it."""
    root, (name, stem), sentences = local_path(folder), TREEBANKS[language], list[str]()
    for part in _PARTS:
        file = f"{stem}-ud-{part}.conllu"
        report(f"Fetching {file}")
        path = fetched(origin, f"{name}/{_RELEASE}/{file}", None, root / ".downloads")
        lines = path.read_text("utf-8").split("\n")
        if not (found := [line.removeprefix(_TEXT) for line in lines if line.startswith(_TEXT)]):
            path.unlink()
            raise InputError.at(file, None, "what was fetched is no treebank")
        sentences += found
    write_text(root / "text" / f"{stem}.txt", "\n\n".join(sentences) + "\n")
    write_text(root / "LICENSE.txt", credits(language) + "\n")
    return root / "text"
