"""Download a published file once, and check it against its hash if that is known."""

import logging
from pathlib import Path

import pooch

from dat_spark._util.redaction import redacted
from dat_spark.errors import ConfigError, InputError, SetupError
from dat_spark.io.atomic import staged


def fetched(origin: str, path: str, sha256: str | None, downloads: Path) -> Path:
    url = f"{origin.rstrip('/')}/{path}"
    if not url.startswith(("https://", "http://")):
        raise ConfigError(redacted(f"{origin} is not an http:// or https:// address"))
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(
            pooch.retrieve(url, sha256 and f"sha256:{sha256}", path.replace("/", "-"), downloads)
        )
    except OSError as error:  # It comes first, since the error of a bad address is of both kinds.
        cause = f"{url} can't be fetched ({error}); --mirror names another place"
        raise SetupError(redacted(cause)) from error
    except ValueError as error:
        raise InputError.at(redacted(url), None, "its hash is not the published one") from error


def write_text(path: Path, text: str) -> None:
    with staged(path, overwrite=True) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")
