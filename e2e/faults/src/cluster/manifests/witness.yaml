apiVersion: custody.dev/v1alpha1
kind: Witness
metadata: {name: audit}
spec:
  every: 1s
  logs:
    - ref: {name: main}
