# The log that gets the hash of every receipt.
apiVersion: custody.dev/v1alpha1
kind: CustodyLog
metadata:
  name: stripe-log
spec:
  checkpoints:
    every: 5s
