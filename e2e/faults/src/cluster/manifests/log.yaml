apiVersion: custody.dev/v1alpha1
kind: CustodyLog
metadata: {name: main}
spec:
  checkpoints: {every: 1s}
