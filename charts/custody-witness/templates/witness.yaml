apiVersion: custody.dev/v1alpha1
kind: Witness
metadata:
  name: {{ .Values.name | default .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec: {{- toYaml .Values.spec | nindent 2 }}
