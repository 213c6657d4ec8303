spec:
  # A call that the rules deny is not forwarded.
  mode: enforce
