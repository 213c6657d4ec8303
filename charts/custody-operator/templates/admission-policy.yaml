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
        resources: [custodypolicies, custodypolicies/status, custodylogs, witnesses]
  variables:
    - name: readsSecrets
      expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
  validations:
    # A spec can name any Secret of its namespace, and an address or an image to hand it to.
    - expression: (oldObject != null && object.spec == oldObject.spec) || variables.readsSecrets
      messageExpression: >-
        'the spec of a ' + request.kind.kind + ' can use any Secret of namespace ' + request.namespace +
        ', so only someone who may get those Secrets may write it; ask for the role custody-policy-admin'
      reason: Forbidden
    # Whoever may suspend a policy writes its status, from which auditors take the keys that they trust.
    - expression: >-
        oldObject == null ||
        (object.?status.?keys == oldObject.?status.?keys && object.?status.?log == oldObject.?status.?log) ||
        variables.readsSecrets
      message: status.keys and status.log are the operator's to write; patch only the fields that you mean to change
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
