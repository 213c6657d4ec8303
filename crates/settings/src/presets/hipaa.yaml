spec:
  mode: enforce
  # No call runs before it is in the log, and none is answered before its receipt is.
  strict: true
  # A gateway that may have missed a revocation for this long denies every call.
  maxStaleness: 15s
  # Receipts show who called which tool and when. All else in them is encrypted.
  capture:
    "*":
      args: {mode: encrypted}
      result: {mode: encrypted}
      facts: {mode: encrypted}
  # kubectl create secret generic custody-capture --from-literal=key=$(openssl rand -hex 32)
  captureKeyFrom:
    secretKeyRef: {name: custody-capture, key: key}
