"""Answers questions about the evidence formats with the Python package's code, or with none of ours.

Standard input is {"job": NAME, ...}; the answer is one JSON value.
"""

import base64
import hashlib
import json
import sys
from functools import reduce
from typing import Any

from agent_custody import verify  # type: ignore[import-untyped]
from cryptography.hazmat.primitives.ciphers.aead import AESGCM


def canonical(job: dict[str, Any]) -> list[str]:
    """The canonical form of each JSON text."""
    return [verify.canonical_json(verify.parse_json(text)) for text in job["texts"]]


def decrypt(job: dict[str, Any]) -> dict[str, Any]:
    """Every encrypted value of a predicate by its dotted path, each checked against its commitment."""
    predicate, cipher, values = job["predicate"], AESGCM(bytes.fromhex(job["key"])), {}
    for path in predicate["capture"]["withheld"]:
        held = reduce(lambda part, key: part[key], path, predicate)
        iv, ciphertext, tag = (base64.b64decode(held[name]) for name in ("iv", "ciphertext", "tag"))
        context = verify.canonical_json({"path": path, "receiptId": predicate["receiptId"]})
        opened = json.loads(cipher.decrypt(iv, ciphertext + tag, context.encode()))
        committed = bytes.fromhex(opened["salt"]) + verify.canonical_json(opened["value"]).encode()
        if hashlib.sha256(committed).hexdigest() != held["sha256"]:
            sys.exit(f"{path} contradicts its commitment")
        values[".".join(path)] = opened["value"]
    return values


def failing(job: dict[str, Any]) -> list[list[str] | None]:
    """The failing checks of each bundle; None where the verifier itself raises."""
    keys = {
        role: [verify.load_public_key(pem) for pem in pems] for role, pems in job["keys"].items()
    }
    trust = verify.Trust(**keys, provider_secrets={"stripe": job["stripe"]})
    demands = {"log": job["log"], "log_id": job["logId"], "require_strict": job["strict"]}

    def check(bundle: Any) -> list[str] | None:
        try:
            return sorted(verify.verify_bundle(bundle, trust, **demands).failing)
        except (AttributeError, KeyError, TypeError):
            return None

    return [check(bundle) for bundle in job["bundles"]]


asked = json.load(sys.stdin)
json.dump(
    {"canonical": canonical, "decrypt": decrypt, "failing": failing}[asked["job"]](asked),
    sys.stdout,
)
