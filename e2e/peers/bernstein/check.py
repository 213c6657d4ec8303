# mypy: disable-error-code="import-untyped"
"""Checks our files with the outside packages, and fails unless they accept each.

Usage: check.py receipt|record PUBLIC_KEY FILE...
"""

import json
import sys
from pathlib import Path


def check_receipt(text: bytes, key: bytes) -> None:
    from bernstein.core.replay.run_receipt import verify_run_receipt

    result = verify_run_receipt(text, public_key_pem=key)
    assert result.status == "ok", result.errors


def check_record(text: bytes, key: bytes) -> None:
    from agentrust_trace import verify_record
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key
    from trace_tests.runner import run

    record, pinned = json.loads(text), load_pem_public_key(key)
    assert isinstance(pinned, Ed25519PublicKey)
    verify_record(record, pinned)
    findings = [finding for module in run(record, "trace", 0).values() for finding in module]
    failures = [finding for finding in findings if finding.status.name == "FAIL"]
    assert findings and not failures, failures


kind, key_file, *files = sys.argv[1:]
for file in files:
    check = {"receipt": check_receipt, "record": check_record}[kind]
    check(Path(file).read_bytes(), Path(key_file).read_bytes())
print(f"accepted {len(files)}")
