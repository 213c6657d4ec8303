"""Runs agent-custody-verify on many receipts in one process.

Standard input is {"receipts": [PATH...], "flags": [FLAG...]}. Each receipt gets one line of output:
the verifier's own JSON report.
"""

import contextlib
import io
import json
import sys

from agent_custody.verify import main  # type: ignore[import-untyped]

job = json.load(sys.stdin)
for receipt in job["receipts"]:
    with contextlib.redirect_stdout(io.StringIO()) as report:
        main([receipt, *job["flags"], "--json"])
    print(json.dumps(json.loads(report.getvalue())))
