# Countersigns the log's checkpoints. In earnest, run it where the log's owners cannot reach.
apiVersion: custody.dev/v1alpha1
kind: Witness
metadata:
  name: audit
spec:
  every: 5s
  logs:
    - ref: {name: main}
