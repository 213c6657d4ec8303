"""Reads tools from a file, and fails unless model APIs would accept each one's input schema."""

import json
import re
import sys
from pathlib import Path

from jsonschema import Draft202012Validator

for tool in json.loads(Path(sys.argv[1]).read_text()):
    schema = tool["inputSchema"]
    Draft202012Validator.check_schema(schema)
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema["properties"])
    validator = Draft202012Validator(schema)
    validator.validate(tool["valid"])
    assert not validator.is_valid(tool["invalid"]), tool["invalid"]
