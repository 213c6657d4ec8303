{{- define "custody.userRole" }}
{{- $root := index . 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: custody-{{ index . 1 }}
  labels:
    {{- include "custody.labels" $root | nindent 4 }}
    {{- if $root.Values.userRoles.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-{{ index . 2 }}: "true"
    {{- end }}
rules:
  - apiGroups: [custody.dev]
    resources: [custodypolicies, agentgrants, custodylogs, witnesses]
    verbs: [get, list, watch]
{{- end }}

{{- if .Values.userRoles.install }}
{{- include "custody.userRole" (list . "viewer" "view") }}

{{- include "custody.userRole" (list . "grant-author" "edit") }}
  - apiGroups: [custody.dev]
    resources: [agentgrants]
    verbs: [create, update, patch, delete, deletecollection]

{{- include "custody.userRole" (list . "revoker" "edit") }}
  - apiGroups: [custody.dev]
    resources: [agentgrants/status, custodypolicies/status]
    verbs: [get, update, patch]
  # This lets the commands see that every replica has confirmed a stop.
  - apiGroups: [""]
    resources: [configmaps, pods]
    verbs: [get, list, watch]

{{- include "custody.userRole" (list . "policy-admin" "edit") }}
  - apiGroups: [custody.dev]
    resources: [custodypolicies, custodylogs, witnesses]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  # A spec can send any Secret of its namespace anywhere, so its writers may also read them.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]

{{- include "custody.userRole" (list . "auditor" "edit") }}
  # These let an auditor connect to a gateway's read API, and authenticate to it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [custody-reader]
    verbs: [create]
{{- end }}
