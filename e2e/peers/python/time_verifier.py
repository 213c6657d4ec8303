"""Prints the seconds that the Python verifier takes for one receipt, reading included.

The arguments are a receipts directory, and the public keys of the gateway, the principal and the log.
"""

import itertools
import sys
import time
from pathlib import Path

from agent_custody import verify  # type: ignore[import-untyped]

directory, *keys = map(Path, sys.argv[1:])
issuer, principal, log = ([verify.load_public_key(key.read_text())] for key in keys)
trust = verify.Trust(issuer=issuer, principal=principal, log=log)
files = list(itertools.islice(directory.iterdir(), 2000))
start = time.perf_counter()
for file in files:
    if not verify.verify_bundle(verify.parse_json(file.read_text()), trust).ok:
        sys.exit(f"{file} does not verify")
print((time.perf_counter() - start) / len(files))
