"""Common Crawl's `*.paths.gz` manifests: the path of an archive on each line."""

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File, exists
from dat_spark.corpus.reading.lines import numbered_lines
from dat_spark.corpus.reading.records import Rejected, UnreadableError
from dat_spark.corpus.reading.streams import open_bytes
from dat_spark.errors import InputError


def is_manifest(file: File) -> bool:
    return file.suffixes[-2:] == ["paths", "gz"] or file.suffixes[-1:] == ["paths"]


def listed_files(manifest: File, options: ReadOptions) -> list[File]:
    entries = []
    try:
        with open_bytes(manifest.path, options) as stream:
            for number, line in numbered_lines(stream, options):
                if isinstance(line, Rejected):
                    raise UnreadableError(line.reason, number)
                if line.startswith("WARC/1."):
                    cause = "this is a WARC or WET archive, not a manifest; name it *.warc.gz"
                    raise UnreadableError(cause, number)
                entries += [line.strip()] if line.strip() else []
    except UnreadableError as error:
        raise InputError.at(manifest.path, error.place, str(error)) from error
    relative = [entry for entry in entries if not _is_absolute(entry)]
    root = options.crawl_root or (_root(manifest, relative[0]) if relative else "")
    return [File(path if _is_absolute(path) else f"{root.rstrip('/')}/{path}") for path in entries]


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or "://" in path


def _root(manifest: File, entry: str) -> str:
    """A manifest inside a copy of the crawl lists paths from some folder above it."""
    folder = manifest.path
    while (folder := folder.rpartition("/")[0]) and not folder.endswith(":/"):
        if exists(f"{folder}/{entry}"):
            return folder
    cause = (
        f"{entry} is not below its folder; say where the crawl is, as --crawl-root s3://commoncrawl"
    )
    raise InputError.at(manifest.path, 1, cause)
