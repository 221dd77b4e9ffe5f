"""Open families of dataclasses that can be saved, each told apart in a file by its `kind`."""

from functools import cache
from typing import Any, ClassVar

from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic_core import core_schema

_adapter = cache(TypeAdapter[Any])


class Tagged:
    """A direct subclass starts a family. Below it, a class joins by giving `kind` a default.

    A field annotated with the family holds any member. A file can name only classes that are
    already defined, so reading one imports nothing.
    """

    _by_kind: ClassVar[dict[str, type]]

    def __init_subclass__(cls) -> None:
        if Tagged in cls.__bases__:
            cls._by_kind = {}
        elif (kind := vars(cls).get("kind")) and cls._by_kind.setdefault(kind, cls) is not cls:
            raise TypeError(f"the kind {kind!r} is taken")

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        if Tagged not in cls.__bases__:
            return handler(source)

        def read(saved: Any, info: core_schema.ValidationInfo) -> Any:
            if saved["kind"] not in cls._by_kind:
                raise ValueError(f"the kind must be one of {', '.join(cls._by_kind)}")
            member = cls._by_kind[saved["kind"]]
            return _adapter(member).validate_python(saved, context=info.context)

        def write(value: Any, info: core_schema.SerializationInfo) -> Any:
            adapter = _adapter(value.__class__)
            return adapter.dump_python(value, mode="json", by_alias=True, context=info.context)

        return core_schema.with_info_plain_validator_function(
            read,
            serialization=core_schema.plain_serializer_function_ser_schema(write, info_arg=True),
        )
