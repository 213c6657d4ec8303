# mypy: disable-error-code="import-untyped"
"""Prints documents near a published schema's edges, each with whether the schema takes it.

Usage: shapes.py record|manifest
"""

import json
import re
import sys
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from agent_manifest import Manifest
from jsonschema import Draft202012Validator

HEX = "0" * 64
MATCHES = [f"sha256:{HEX}", "019236ab-0000-7000-8000-000000000001", "did:web:a", "P1Y2DT3M", "a"]
NEAR_MISSES = [f"sha384:{HEX}", f"sha384:{HEX}{HEX[:32]}", f"shake256:{HEX}", "spiffe://a/", "-a"]
NEAR_MISSES += ["spiffe://a/b", "P", "PT", "P2W", "P1D1Y", "a=", MATCHES[1].replace("-7", "-4")]
FORMATS = {"date-time": "2026-01-01T00:00:00Z", "uri": "https://example.com"}
OTHER_TYPES: list[Any] = [None, True, 1.5, [], {}]

if sys.argv[1] == "record":
    SCHEMA = json.loads((files("agentrust_trace") / "schema/trace-v0.2.json").read_text())
else:
    SCHEMA = Manifest.model_json_schema(by_alias=True)


def resolved(schema: Any) -> Any:
    if "$ref" in schema:
        return resolved(SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]])
    return resolved(schema["anyOf"][0]) if "anyOf" in schema else schema


def example(schema: Any) -> Any:
    """A value that the schema takes, with every optional member."""
    schema = resolved(schema)
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema["enum"][0]
    match schema["type"]:
        case "object":
            return {key: example(member) for key, member in schema.get("properties", {}).items()}
        case "array":
            return [example(schema["items"])]
        case "integer":
            return max(schema.get("minimum", 1), 1)
        case "boolean":
            return True
    pattern = schema.get("pattern", "")
    return FORMATS.get(schema.get("format")) or next(m for m in MATCHES if re.search(pattern, m))


def variants(schema: Any, value: Any) -> Iterator[Any]:
    """`value`, changed in one place each time."""
    schema = resolved(schema)
    yield from OTHER_TYPES + schema.get("enum", [])
    if isinstance(value, dict):
        yield {**value, "unknown": 1}
        for key, member in value.items():
            yield {other: value[other] for other in value if other != key}
            # Without the other optional members a document is quicker to judge.
            needed = value if "allOf" in schema else schema.get("required", [])
            rest = {other: value[other] for other in needed}
            yield from ({**rest, key: it} for it in variants(schema["properties"][key], member))
    elif isinstance(value, list):
        most = schema.get("maxItems", 2)
        yield from (value * most, value * (most + 1))
        yield from ([it] for it in variants(schema["items"], value[0]))
    elif isinstance(value, int):
        bounds = [schema.get(name, 0) for name in ("minimum", "maximum", "exclusiveMinimum")]
        yield from (bound + step for bound in bounds for step in (-1, 0, 1))
    # A validator treats formats as notes, while we check them.
    elif schema.get("format") not in FORMATS:
        most = schema.get("maxLength", 1)
        yield from ("", "a" * most, "a" * (most + 1))
        yield from MATCHES + NEAR_MISSES if "pattern" in schema else []


validator, whole = Draft202012Validator(SCHEMA), example(SCHEMA)
validator.validate(whole)
for document in variants(SCHEMA, whole):
    print(json.dumps({"document": document, "is_taken": validator.is_valid(document)}))
