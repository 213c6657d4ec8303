spec:
  allowedNamespaces: [shop]
verifier:
  enabled: true
  imagePullSecrets: [registry]
  keyFrom: {secretKeyRef: {name: verifier, key: verifier.key}}
