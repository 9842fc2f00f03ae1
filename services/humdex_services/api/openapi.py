"""The OpenAPI document, generated from the operations that the application serves."""

import inspect
import re
from collections.abc import Iterable
from typing import Any, get_type_hints

import msgspec
from flask import Response

from humdex.results import CheckReport, SearchResult, SimilarResult, Stats, SyncReport
from humdex_services.api.access import Access
from humdex_services.api.error_responses import HTTP_STATUS_BY_CODE
from humdex_services.api.inputs import IDEMPOTENCY_HEADER, MIN_IDEMPOTENCY_CHARS
from humdex_services.api.operation import Operation
from humdex_services.api.responses import ANY_BYTES, VERSION, Failure, SongResult

Schema = dict[str, Any]

_JOB_RESULT_TYPES = (SearchResult, SimilarResult, SongResult, CheckReport, Stats, SyncReport, None)
_SECURITY_BY_ACCESS: dict[Access, list[dict[str, list[str]]]] = {
    Access.PUBLIC: [],
    Access.SEARCH: [{"writeToken": []}, {"searchToken": []}, {}],
    Access.WRITE: [{"writeToken": []}],
}
_FILE_SCHEMA = {"type": "string", "format": "binary"}
_BEARER_SCHEME = {"type": "http", "scheme": "bearer"}
_IDEMPOTENCY_PARAMETER = {
    "name": IDEMPOTENCY_HEADER,
    "in": "header",
    "description": "Random text. A repeat with the same key gives the first job, and starts no other.",
    "schema": {"type": "string", "minLength": MIN_IDEMPOTENCY_CHARS},
}


def build_openapi_document(operations: Iterable[Operation]) -> dict[str, Any]:
    """Return the OpenAPI 3.1 document for `operations`."""
    schemas: dict[str, Schema] = {}
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        path = operation.path.replace("<", "{").replace(">", "}")
        paths.setdefault(path, {})[operation.method.lower()] = _describe_operation(operation, schemas)
    # msgspec does not support a union of untagged records.
    schemas["JobStatus"]["properties"]["result"] = {
        "anyOf": [_register_schema(result_type, schemas) for result_type in _JOB_RESULT_TYPES]
    }
    for schema in schemas.values():  # A response includes every field, even one with a default.
        fields = schema["properties"]
        schema["required"] = [name for name in fields if fields[name].get("default", ...) is not None]
    components = {
        "schemas": schemas,
        "securitySchemes": {"writeToken": _BEARER_SCHEME, "searchToken": _BEARER_SCHEME},
    }
    info = {"title": "humdex", "version": VERSION}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": components}


def _register_schema(value_type: Any, schemas: dict[str, Schema]) -> Schema:
    """Return the JSON schema of `value_type`, and add each record that it references to `schemas`."""
    (schema,), record_schemas = msgspec.json.schema_components(
        [value_type], ref_template="#/components/schemas/{name}"
    )
    schemas |= record_schemas
    return schema


def _describe_operation(operation: Operation, schemas: dict[str, Schema]) -> dict[str, Any]:
    """Return the OpenAPI object for `operation`, and add the records that it references to `schemas`."""
    response_type = get_type_hints(operation.view)["return"]
    if response_type is not Response:
        content = {operation.media_type: {"schema": _register_schema(response_type, schemas)}}
    elif operation.media_type.startswith("audio/"):
        content = {media_type: {"schema": _FILE_SCHEMA} for media_type in (operation.media_type, ANY_BYTES)}
    else:
        content = {operation.media_type: {"schema": {"type": "string"}}}
    codes = ", ".join(f"{code} ({status})" for code, status in HTTP_STATUS_BY_CODE.items())
    description: dict[str, Any] = {
        "operationId": operation.name,
        "summary": inspect.getdoc(operation.view),
        "security": _SECURITY_BY_ACCESS[operation.access],
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"<(\w+)>", operation.path)
        ],
        "responses": {
            str(operation.status): {
                "description": "Accepted" if operation.status == 202 else "Done",
                "content": content,
            },
            "default": {
                "description": f"An error, with one of the codes {codes}.",
                "content": {"application/json": {"schema": _register_schema(Failure, schemas)}},
            },
        },
    }
    if operation.status == 202:
        description["parameters"].append(_IDEMPOTENCY_PARAMETER)
    if operation.params_type is None:
        return description
    record_schemas: dict[str, Schema] = {}
    _register_schema(operation.params_type, record_schemas)
    body = record_schemas.pop(operation.params_type.__name__)
    schemas |= record_schemas
    properties = body["properties"]
    if operation.params_format == "query":
        description["parameters"] += [
            {"name": name, "in": "query", "schema": schema} for name, schema in properties.items()
        ]
        return description
    if operation.params_format == "form":
        # A form cannot express null, and a client would send "None".
        for name, schema in properties.items():
            if {"type": "null"} in schema.get("anyOf", ()):
                [properties[name]] = [other for other in schema["anyOf"] if other != {"type": "null"}]
        file_array_schema = {
            "type": "array",
            "items": _FILE_SCHEMA,
            "minItems": 1,
            "maxItems": operation.max_files,
        }
        properties["audio"] = file_array_schema if operation.max_files > 1 else _FILE_SCHEMA
        if "notes" not in properties:
            body["required"].append("audio")
    media_type = "multipart/form-data" if operation.params_format == "form" else "application/json"
    return description | {"requestBody": {"required": True, "content": {media_type: {"schema": body}}}}
