# The CustodyLog's name. Defaults to the release's.
name: ""

# Its spec, as `kubectl explain custodylog.spec` describes it. For example:
#   allowedNamespaces: [shop]
#   replicas: 3
#   storage: {postgres: {urlFrom: {secretKeyRef: {name: db-app, key: uri}}}}
spec: {}

# The stateless verifier: MCP at /mcp and a paste form at /verify, on the Service <name>-verifier.
verifier:
  enabled: false
  image:
    repository: custody
    # Defaults to the chart's appVersion.
    tag: ""
  imagePullSecrets: []
  replicas: 1
  # The Ed25519 key (PEM) that signs verdicts, as {secretKeyRef: {name: NAME, key: KEY}}. Without one, they are unsigned.
  keyFrom: {}
  # The origin under which people reach it, for links and signed verdicts. Defaults to its Service's.
  publicUrl: ""
  # Limit the rate by X-Forwarded-For. Turn this on only behind a proxy that sets that header.
  trustProxy: false
  # Any of maxBodyBytes, maxChainEntries, maxTraceRecords, maxDepth and requestsPerMinute.
  limits: {}
  # The user of its pods. `auto` is 65532, or none on OpenShift, which assigns its own.
  runAs: auto
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
