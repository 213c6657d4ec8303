spec:
  allowedNamespaces: [shop]
verifier:
  enabled: true
  imagePullSecrets: [registry]
  keyFrom: {secretKeyRef: {name: verifier, key: verifier.key}}
  publicUrl: https://verify.example.com
  trustProxy: true
  limits: {maxBodyBytes: 2097152, requestsPerMinute: 0}
