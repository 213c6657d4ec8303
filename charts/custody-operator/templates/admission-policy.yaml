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
# With the operator and the gateways down, a grant's status is the only record of its revocation. A
# finalizer would have to be on every grant beforehand, and would hold up all of them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: custody-revocation
  labels: {{- include "custody.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [custody.dev]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [agentgrants]
    {{- with .Values.namespaces }}
    # In other namespaces the operator writes no tombstones.
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
  variables:
    - name: unrecorded
      expression: oldObject.?status.?revoked.orValue(false) && !oldObject.?status.?revocationRecorded.orValue(false)
    # The tombstone would be deleted with the namespace anyway.
    - name: goesWithItsPolicy
      expression: >-
        has(namespaceObject.metadata.deletionTimestamp) &&
        oldObject.spec.policyRef.?namespace.orValue(request.namespace) == request.namespace
  validations:
    - expression: "!variables.unrecorded || variables.goesWithItsPolicy"
      message: >-
        the operator has yet to record that this grant is revoked, so applying it again could bring it back; try again
        once the operator runs, or accept that by setting status.revocationRecorded to true
      reason: Forbidden
{{- range list "custody-authority" "custody-revocation" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels: {{- include "custody.labels" $ | nindent 4 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
