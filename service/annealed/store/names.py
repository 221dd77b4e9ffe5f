"""What a user may call something that is also found by its id."""

from typing import Annotated, TypeAlias

from pydantic import AfterValidator, StringConstraints

from annealed.store.database import is_id

MAX_NAME_LENGTH = 100
"""A name goes into URLs, file names and the labels of metrics."""


def _unlike_an_id(name: str) -> str:
    if is_id(name):
        raise ValueError("32 hexadecimal digits would be taken for an id")
    return name


Name: TypeAlias = Annotated[
    str,
    StringConstraints(pattern="^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=MAX_NAME_LENGTH),
    AfterValidator(_unlike_an_id),
]
