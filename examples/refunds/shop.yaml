# A pretend payment provider. It stands for your own service, and is not part of Custody's set-up.
apiVersion: v1
kind: Secret
metadata:
  name: shop
stringData:
  token: not-a-real-key
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: shop
          image: custody:0.1.0
          args: [shop, --host, "::", --port, "8080", --token-env, TOKEN]
          env:
            - name: TOKEN
              valueFrom:
                secretKeyRef: {name: shop, key: token}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - port: 8080
