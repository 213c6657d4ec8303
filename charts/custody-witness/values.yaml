# The Witness's name. Defaults to the release's.
name: ""

# Its spec, as `kubectl explain witness.spec` describes it.
spec:
  # The logs to watch: at least one. For a log in another cluster, its address and its keys suffice:
  #   - url: https://log.example.com/
  #     keys:
  #       - |
  #         -----BEGIN PUBLIC KEY-----
  #         ...
  logs: []
