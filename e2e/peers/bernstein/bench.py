# mypy: disable-error-code="import-untyped"
"""Times the loaded bernstein package on a receipt of many rows, which it first writes.

Usage: bench.py ROWS PRIVATE_KEY FILE
Each line on standard input asks for one time, which is printed in seconds.
"""

import hashlib
import sys
import tempfile
import time
from pathlib import Path

from bernstein.core.replay.journal import EventJournal
from bernstein.core.replay.run_receipt import build_run_receipt, verify_run_receipt
from bernstein.core.security.key_custody import FileBasedKMSAdapter

rows, key, file = int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
with tempfile.TemporaryDirectory() as scratch:
    journal = EventJournal("bench", Path(scratch))
    for row in range(rows):
        if row % 2:
            journal.record("task_claimed", task_id=f"T-{row}", attempt=row % 3)
        else:
            digest = hashlib.sha256(str(row).encode()).hexdigest()
            journal.record("tool_call", tool="grep", ok=True, input_sha256=digest)
    signer = FileBasedKMSAdapter(key, kid="bench")
    receipt = build_run_receipt("bench", Path(scratch), signer, write=False).receipt_bytes
file.write_bytes(receipt)

for _ in sys.stdin:
    start = time.perf_counter()
    assert verify_run_receipt(receipt).ok
    print(time.perf_counter() - start)
