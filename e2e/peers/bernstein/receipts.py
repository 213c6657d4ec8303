# mypy: disable-error-code="import-untyped"
"""Makes run receipts with bernstein, changes them, and prints its verdict on each as a JSON line.

Usage: receipts.py SEED COUNT
"""

import json
import random
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bernstein.core.lineage.spine import LineageSpine
from bernstein.core.replay.journal import EventJournal
from bernstein.core.replay.run_receipt import build_run_receipt, verify_run_receipt
from bernstein.core.security.audit import AuditLog
from bernstein.core.security.key_custody import FileBasedKMSAdapter
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

HMAC_KEY = b"k" * 32
LETTERS = 'ab9/ "\\\n\x00\x1f\x7f\x80é中\u2028\ue000\uffff😀\U0010ffff'
EDGES = [0.0, -0.0, 1.0, 1e-4, 1e-5, 1e15, 1e16, 1e21, 1e22, 5e-324, 2.0**-24, 0.1 + 0.2]
MUTANTS = 12

rng = random.Random(int(sys.argv[1]))


def text() -> str:
    return "".join(rng.choices(LETTERS, k=rng.randrange(6)))


def number() -> int | float:
    (any_double,) = struct.unpack("<d", struct.pack("<Q", rng.randrange(0x7FF << 52)))
    scaled = round(rng.uniform(-9, 9), rng.randrange(17)) * 10.0 ** rng.randrange(-8, 23)
    integer = rng.choice([-1, 1]) * rng.getrandbits(rng.choice([3, 53, 54, 64, 65, 200, 1100]))
    choices: list[int | float] = [any_double, scaled, integer, rng.choice(EDGES)]
    return rng.choice(choices)


def value(depth: int = 0) -> Any:
    if depth < 3 and rng.random() < 0.3:
        keys = [rng.choice([text(), str(rng.randrange(20))]) for _ in range(rng.randrange(5))]
        members = {key: value(depth + 1) for key in keys}
        return rng.choice([members, list(members.values())])
    return rng.choice([text(), number(), number(), None, True])


def record_run(directory: Path, profile: str) -> None:
    journal = EventJournal("run", directory, hash_profile=profile)
    for _ in range(rng.randrange(1, 6)):
        # Only Python's own form has a spelling for half a surrogate pair.
        half = "\ud83d" if profile == "py-json-v1" else ""
        journal.record("tool_call" + text(), result=value(), cost=number(), cut=text() + half)
    for _ in range(rng.randrange(3)):
        journal.record("agent_spawned", endpoint_adapter_name=text(), endpoint_model=text())
    if rng.random() < 0.3:
        journal.record("loaded_extension_set", extensions=[{"name": text(), "size": number()}])
    spine = LineageSpine(directory / "lineage", run_id="run", hmac_key=HMAC_KEY)
    audit = AuditLog(directory / "audit", key=HMAC_KEY)
    for step in range(rng.randrange(4)):
        spine.record(
            artifact_path=f"src/é{step}.py",
            content=rng.randbytes(4),
            actor=text(),
            step_id=str(step),
            model=text(),
            timestamp=rng.getrandbits(40),
            baggage=rng.choice([None, text()]),
        )
        audit.log("write", "agent" + text(), "file", str(step), {"size": number()})


def fresh_receipt(directory: Path) -> bytes:
    key = directory / "key.pem"
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = Ed25519PrivateKey.from_private_bytes(rng.randbytes(32))
    key.write_bytes(private.private_bytes(pem, pkcs8, serialization.NoEncryption()))
    profiles = ["py-json-v1", "py-json-v1", "jcs-v2"]
    record_run(directory, rng.choice(profiles))
    receipt = build_run_receipt(
        "run",
        directory,
        FileBasedKMSAdapter(key, kid="test"),
        include_audit_range=rng.random() < 0.5,
        audit_hmac_key=HMAC_KEY,
        audit_since="2000-01-01T00:00:00Z",
        audit_until="2999-01-01T00:00:00Z",
        write=False,
        hash_profile=rng.choice(profiles),
    )
    return bytes(receipt.receipt_bytes)


def places(node: Any) -> Iterator[tuple[Any, Any]]:
    """Each container under `node`, with each of its keys or indexes."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def changed(old: Any) -> Any:
    match old:
        case bool() | None:
            return not old
        case int():
            return rng.choice([old + 1, float(old) if abs(old) < 2**53 else -old])
        case float():
            return rng.choice([-old, int(old)])
        case str():
            return rng.choice([old + "é", old.upper(), old[:-1]])
        case list():
            return rng.choice([old[::-1], old + old[-1:]])
        case _:
            return {**old, "added": number()}


def mutant(receipt: bytes) -> Any:
    document = json.loads(receipt)
    container, key = rng.choice(list(places(document)))
    if rng.random() < 0.25:
        del container[key]
    else:
        container[key] = changed(container[key])
    return document


def respelled(node: Any) -> str:
    """The same value to Python, with its keys in another order and its floats spelled otherwise."""
    match node:
        case dict():
            members = [f"{json.dumps(key)}: {respelled(member)}" for key, member in node.items()]
            return "{" + ",\r\n".join(rng.sample(members, len(members))) + "}"
        case list():
            return "[ " + " ,".join(map(respelled, node)) + "]"
        case float():
            return rng.choice([repr(node), f"{node:.17e}", f"{node:.25E}"])
        case _:
            return json.dumps(node, ensure_ascii="\ud83d" in str(node) or rng.random() < 0.5)


def report(receipt: str, digested: bytes | None = None) -> None:
    result = verify_run_receipt(receipt.encode())
    case = {"receipt": receipt, "status": result.status, "step": result.divergent_step}
    print(json.dumps({**case, "errors": result.errors, "written": digested and digested.decode()}))


for _ in range(int(sys.argv[2])):
    with tempfile.TemporaryDirectory() as scratch:
        fresh = fresh_receipt(Path(scratch))
    report(fresh.decode(), fresh)
    report(respelled(json.loads(fresh)), fresh)
    for _ in range(MUTANTS):
        report(respelled(mutant(fresh)))
