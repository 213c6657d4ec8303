{{- if .Values.admissionPolicy.install }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: custody-authority
  labels: {{- include "custody.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [custody.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [custodypolicies, custodylogs, witnesses]
  validations:
    # A spec can name any Secret of its namespace, and an address or an image to hand it to.
    - expression: >-
        (oldObject != null && object.spec == oldObject.spec) ||
        authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      messageExpression: >-
        'the spec of a ' + request.kind.kind + ' can use any Secret of namespace ' + request.namespace +
        ', so only someone who may get those Secrets may write it; ask for the role custody-policy-admin'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: custody-authority
  labels: {{- include "custody.labels" . | nindent 4 }}
spec:
  policyName: custody-authority
  validationActions: [Deny]
{{- end }}
