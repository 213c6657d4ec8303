apiVersion: v1
kind: ServiceAccount
metadata:
  name: custody-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "custody.labels" . | nindent 4 }}
{{- $kind := empty .Values.namespaces | ternary "ClusterRole" "Role" }}
{{- range $namespace := .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "custody.role" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "custody.labels" $ | nindent 4 }}
rules: {{- include "custody.operatorRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "custody.role" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "custody.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "custody.role" $ }}
subjects: {{- include "custody.account" $ | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: custody-operator-election
  namespace: {{ .Release.Namespace }}
  labels: {{- include "custody.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [custody-operator]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: custody-operator-election
  namespace: {{ .Release.Namespace }}
  labels: {{- include "custody.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: custody-operator-election
subjects: {{- include "custody.account" . | nindent 2 }}
