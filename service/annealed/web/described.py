"""Plain JSON that the OpenAPI document describes by a type.

Stored metrics and settings are passed on as they are. Validating them would cost time, and would
refuse, or fill in, what an earlier release wrote.
"""

from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema


class _DescribedBy:
    def __init__(self, shape: Any) -> None:
        self._shape = shape

    def __class_getitem__(cls, shape: Any) -> Any:
        return Annotated[dict[str, Any], cls(shape)]

    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        # The JSON Schema is that of the first branch, and values take the second.
        return core_schema.json_or_python_schema(
            json_schema=handler.generate_schema(self._shape),
            python_schema=core_schema.dict_schema(),
            serialization=core_schema.simple_ser_schema("any"),
        )


if TYPE_CHECKING:
    ShapeT = TypeVar("ShapeT")
    Described: TypeAlias = dict[str, Any | ShapeT]
else:
    Described = _DescribedBy
