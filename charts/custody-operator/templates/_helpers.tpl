{{- define "custody.selector" -}}
app.kubernetes.io/name: custody-operator
{{- end }}

{{- define "custody.labels" -}}
{{ include "custody.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The operator's own role. With the namespace in its name, several releases fit one cluster. */}}
{{- define "custody.role" -}}
custody-operator:{{ .Release.Namespace }}
{{- end }}

{{/* The user that pods run as, or nothing. */}}
{{- define "custody.user" -}}
{{- if not (kindIs "string" .Values.runAs) -}}
{{ int64 .Values.runAs }}
{{- else if and (eq .Values.runAs "auto") (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) -}}
65532
{{- end -}}
{{- end }}

{{- define "custody.account" -}}
- kind: ServiceAccount
  name: custody-operator
  namespace: {{ .Release.Namespace }}
{{- end }}

{{- define "custody.operatorRules" -}}
- apiGroups: [custody.dev]
  resources: [custodypolicies, agentgrants, custodylogs, witnesses]
  verbs: [get, list, watch]
# The operator labels a grant whose token it has replaced.
- apiGroups: [custody.dev]
  resources: [agentgrants]
  verbs: [patch]
- apiGroups: [custody.dev]
  resources: [custodypolicies/status, agentgrants/status, custodylogs/status, witnesses/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [secrets, configmaps, services, serviceaccounts]
  verbs: [get, list, watch, create, patch, delete]
# The operator cannot delete a volume, or exec into a pod.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies, ingresses]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes]
  verbs: [get, list, watch, create, patch, delete]
# Without `bind` and `escalate`, it can give a gateway only rights that it has itself.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- end }}
