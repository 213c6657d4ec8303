spec:
  mode: enforce
  # No call runs before it is in the log, and none is answered before its receipt is.
  strict: true
  # A gateway that may have missed a revocation for this long denies every call.
  maxStaleness: 15s
