{{- $labels := merge (include "custody.labels" . | fromYaml) .Values.monitoring.labels | toYaml }}
{{- if .Values.monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: custody-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "custody.selector" . | nindent 6 }}
  podMetricsEndpoints:
    # Its `namespace` label is that of the resource, not of the operator.
    - {port: metrics, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: custody-pods
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- with .Values.namespaces }}
  namespaceSelector: {matchNames: {{ toJson . }}}
  {{- else }}
  namespaceSelector: {any: true}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/managed-by: custody-operator}
    matchExpressions: [{key: app.kubernetes.io/component, operator: NotIn, values: [portal]}]
  podMetricsEndpoints:
    - {port: metrics}
    - {port: http}
    # A certificate names the Service, and Prometheus asks each pod by its address.
    - {port: https, scheme: https, tlsConfig: {insecureSkipVerify: true}}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: custody
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: custody-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
    grafana_dashboard: "1"
data:
  custody.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
