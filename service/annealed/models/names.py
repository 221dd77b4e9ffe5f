"""What models and aliases may be called."""

import re
import unicodedata
import zlib
from typing import Annotated, NamedTuple, TypeAlias

from pydantic import AfterValidator, StringConstraints

from annealed.errors import NotFound
from annealed.store.database import is_id
from annealed.store.names import MAX_NAME_LENGTH, Name
from annealed_engine.columns.names import quote

LATEST = "latest"
PRODUCTION = "production"
_FILE_SUFFIXES = re.compile(r"(\.(annealed|csv|tsv|gz|json|parquet|xlsx))+$", re.IGNORECASE)


def _not_latest(alias: str) -> str:
    if alias == LATEST:
        raise ValueError(f"{LATEST} always means the highest version")
    return alias


ModelName: TypeAlias = Name
AliasName = Annotated[
    str,
    StringConstraints(pattern="^[A-Za-z][A-Za-z0-9._-]*$", max_length=MAX_NAME_LENGTH),
    AfterValidator(_not_latest),
]


def name_from(title: str) -> str:
    """A model's name, made from a dataset's or a file's."""
    stem = unicodedata.normalize("NFKD", _FILE_SUFFIXES.sub("", title) or title).lower()
    letters = "".join(each for each in stem if not unicodedata.combining(each))
    name = "-".join(re.findall("[a-z0-9_]+", letters)).lstrip("_-")
    name = name[: MAX_NAME_LENGTH - len("-checksum")]
    if name and not is_id(name) and re.search(r"[^\W\x00-\x7f]", letters) is None:
        return name
    # Titles in other scripts must not all become versions of one name.
    return f"{name or 'model'}-{zlib.crc32(stem.encode(errors='replace')):08x}"


def with_suffix(name: str, suffix: str) -> str:
    """`name-suffix`, with both cut short if that would be too long."""
    suffix = suffix[: MAX_NAME_LENGTH // 2]
    return f"{name[: MAX_NAME_LENGTH - len(suffix) - 1]}-{suffix}"


class Entry(NamedTuple):
    """All that is needed to serve a model."""

    id: str
    name: str
    version: int
    file_key: str
    profile_key: str | None = None
    encoder_files: tuple[tuple[str, str], ...] = ()
    """The digest and the key of each of its sentence encoders."""
    positive: int | None = None

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"


def unknown_model(ref: str) -> NotFound:
    return NotFound(
        "model_not_found",
        f"There is no model {quote(ref)}. Give an id, a name, name@VERSION or name@ALIAS.",
    )
