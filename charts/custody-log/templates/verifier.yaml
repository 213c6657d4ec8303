{{- $name := printf "%s-verifier" (.Values.name | default .Release.Name) }}
{{- $labels := dict "app.kubernetes.io/name" "custody-verifier" "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- with .Values.verifier }}
{{- if .enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ $labels }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- if not (kindIs "string" .runAs) }}
        runAsUser: {{ int64 .runAs }}
        {{- else if and (eq .runAs "auto") (not ($.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
        runAsUser: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- with .imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: verifier
          image: "{{ .image.repository }}:{{ .image.tag | default $.Chart.AppVersion }}"
          args:
            - verifier
            - "--host=::"
            - --port=8794
            - {{ .publicUrl | default (printf "http://%s.%s.svc:8794" $name $.Release.Namespace) | print "--public-url=" | quote }}
            {{- if .trustProxy }}
            - --trust-proxy
            {{- end }}
            {{- range $limit, $value := .limits }}
            - --{{ kebabcase $limit }}={{ int64 $value }}
            {{- end }}
            {{- if .keyFrom.secretKeyRef }}
            - --key=/etc/custody/keys/verifier.key
            {{- end }}
          ports:
            - {name: http, containerPort: 8794}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          resources: {{- toYaml .resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- with .keyFrom.secretKeyRef }}
          volumeMounts:
            - {name: key, mountPath: /etc/custody/keys}
      volumes:
        - name: key
          secret:
            secretName: {{ quote .name }}
            items: [{key: {{ quote .key }}, path: verifier.key}]
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ $labels }}
spec:
  selector: {{ $labels }}
  ipFamilyPolicy: PreferDualStack
  ports:
    - {name: http, port: 8794}
---
# The verifier fetches nothing, so it is allowed no egress.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ $labels }}
spec:
  podSelector:
    matchLabels: {{ $labels }}
  policyTypes: [Egress]
{{- end }}
{{- end }}
