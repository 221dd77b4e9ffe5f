"""The OpenAPI document, in the forms from which generators make clients that compile and work.

Pydantic's schemas are exact, but the usual generators misread some of them. Each rule here
replaces one such form, wherever it occurs.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from fastapi import FastAPI
from fastapi.openapi.constants import REF_PREFIX
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel

Schema: TypeAlias = dict[str, Any]

_NULL = {"type": "null"}
_FORMATS = {"integer": "int64", "number": "double"}
"""Without them, Java gets 32-bit integers and `BigDecimal`."""


def reference(model: type[BaseModel]) -> Schema:
    return {"$ref": REF_PREFIX + model.__name__}


def request_body(content: Schema) -> Schema:
    """The `openapi_extra` of a route that reads its own body, given by media type."""
    return {"requestBody": {"required": True, "content": content}}


def describe_routes(app: FastAPI, named: Iterable[type[BaseModel]]) -> Schema:
    """FastAPI's document, with the `named` schemas too, which no route's signature mentions."""
    # As routes, they share one namespace of schemas with the real ones.
    carriers = [APIRoute(f"/{each.__name__}", lambda: None, response_model=each) for each in named]
    document = get_openapi(
        title=app.title,
        version=app.version,
        summary=app.summary,
        servers=app.servers,
        routes=[*app.routes, *carriers],
        separate_input_output_schemas=False,
    )
    for carrier in carriers:
        del document["paths"][carrier.path]
    return document


def suit_generators(document: Schema) -> None:
    components = document["components"]["schemas"]
    roots = list(components.values())
    for operations in document["paths"].values():
        for operation in operations.values():
            roots += _schemas_of(operation)
    for root in roots:
        for schema in _within(root):
            if "discriminator" in schema:
                _name_tagged_union(schema, components)
            _open_untagged_union(schema)
            _name_enum_of_map(schema, components)
            _tell_default(schema)
            schema.pop("title", None)  # generators would name classes by it, and clash
            if "const" in schema:
                schema["enum"] = [schema.pop("const")]
            if schema.get("type") in _FORMATS:
                schema["format"] = _FORMATS[schema["type"]]


def _schemas_of(operation: Schema) -> Iterator[Schema]:
    for parameter in operation.get("parameters", ()):
        schema = parameter["schema"]
        if len(choices := _choices(schema)) == 1:  # a URL has no null
            del schema["anyOf"]
            schema |= choices[0]
        yield schema
    for body in (operation.get("requestBody", {}), *operation["responses"].values()):
        for media in body.get("content", {}).values():
            # A download with no schema would become a method that returns nothing.
            yield media.setdefault("schema", {"type": "string", "format": "binary"})


def _within(schema: Schema) -> Iterator[Schema]:
    """A schema and then, as it is once the caller has changed it, those inside it."""
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for each in (*inner, schema.get("items"), schema.get("additionalProperties")):
        if isinstance(each, dict):
            yield from _within(each)


def _choices(schema: Schema) -> list[Schema]:
    return [each for each in schema.get("anyOf", ()) if each != _NULL]


def _name_tagged_union(schema: Schema, components: Schema) -> None:
    """Make it one class wherever it is used, and require the tag, as the service does."""
    tag = schema["discriminator"]["propertyName"]
    union = {keyword: schema.pop(keyword) for keyword in ("oneOf", "discriminator")}
    schema |= _add_component(schema["title"], union, components)
    for choice in union["oneOf"]:
        member = components[choice["$ref"].removeprefix(REF_PREFIX)]
        member["required"] = sorted({tag, *member.get("required", ())})


def _name_enum_of_map(schema: Schema, components: Schema) -> None:
    """Name the enum of a map's values. Java would call each `InnerEnum`, and two would clash."""
    for choice in _choices(schema) or [schema]:
        values = choice.get("additionalProperties")
        if isinstance(values, dict) and "enum" in values:
            title = f"{schema['title']} Choice"
            choice["additionalProperties"] = _add_component(title, values, components)


def _add_component(title: str, schema: Schema, components: Schema) -> Schema:
    """A reference to the schema, which gets a name from this title."""
    name = title.replace(" ", "")
    if components.setdefault(name, schema) != schema:
        raise TypeError(f"two schemas are called {name}: give one field another title")
    return {"$ref": REF_PREFIX + name}


def _open_untagged_union(schema: Schema) -> None:
    """Make it any value, and give the choices in words: typed languages cannot tell them apart."""
    if len(choices := _choices(schema)) > 1:
        _add_sentence(schema, f"One of: {_in_words(schema)}.")
        if all(choice.get("type") == "array" for choice in choices):
            others = [each for each in schema["anyOf"] if each == _NULL]
            schema["anyOf"] = [{"type": "array", "items": {}}, *others]
        else:
            del schema["anyOf"]


def _in_words(schema: Schema) -> str:
    if "anyOf" in schema:
        return ", ".join(map(_in_words, schema["anyOf"]))
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{json.dumps(value)}`" for value in values)
    inner = schema.get("items") or schema.get("additionalProperties")
    name: str = schema.get("type") or schema.get("$ref", "any value").removeprefix(REF_PREFIX)
    return f"{name} of ({_in_words(inner)})" if isinstance(inner, dict) else name


def _tell_default(schema: Schema) -> None:
    """Give a default in words.

    A generator would make the field required, or send the default as if the user had chosen it,
    which would overrule the settings of a job's `like`.
    """
    default = schema.pop("default", None)
    is_plain = default not in (None, []) and not isinstance(default, dict)
    if is_plain and schema.get("const") != default:
        _add_sentence(schema, f"By default `{json.dumps(default)}`.")


def _add_sentence(schema: Schema, sentence: str) -> None:
    schema["description"] = f"{schema.get('description', '')} {sentence}".lstrip()
