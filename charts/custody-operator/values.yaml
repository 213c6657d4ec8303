# The operator's image. A released chart names released images; otherwise build both from the Dockerfile.
image:
  repository: custody-operator
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The image of gateway, log, signer and witness pods.
gatewayImage:
  repository: custody
  tag: ""

# Names of Secrets to pull both images with. Each namespace that runs one needs them.
imagePullSecrets: []

# One replica is the leader, and the others stand by.
replicas: 1

# Serve only these namespaces, with Roles instead of a ClusterRole. Empty is the whole cluster.
namespaces: []

# The user and group of all pods. `auto` is 65532, or none on OpenShift, which assigns its own.
runAs: auto

logLevel: info

# The next three sections are cluster-wide. With several releases in one cluster, enable them in only one.
crds:
  # `helm upgrade` upgrades them, and `helm uninstall` keeps them.
  install: true
admissionPolicy:
  # Only someone who may read a namespace's Secrets may write the spec of a policy, log or witness there,
  # and a revoked grant cannot be deleted before the operator has recorded that.
  install: true
userRoles:
  # The ClusterRoles custody-viewer, -grant-author, -revoker, -policy-admin and -auditor.
  install: true
  # Also add the first to `view`, and the others to `edit` and `admin`.
  aggregate: true

monitoring:
  # The namespace of Prometheus. Unless it is set, the NetworkPolicies keep Prometheus from scraping the signers.
  namespace: ""
  # Labels by which the Prometheus Operator selects the PodMonitors and rules.
  labels: {}
  podMonitors: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false

resources:
  requests:
    cpu: 10m
    memory: 64Mi
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
