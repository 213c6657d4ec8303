# Generated from crates/api.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentgrants.custody.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: custody.dev
  names:
    categories:
    - custody
    kind: AgentGrant
    plural: agentgrants
    shortNames:
    - grant
    singular: agentgrant
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policyRef.name
      name: Policy
      type: string
    - jsonPath: .status.agent
      name: Agent
      type: string
    - jsonPath: .status.principal
      name: Principal
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.expiresAt
      name: Expires
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lets one agent call some of a CustodyPolicy's tools for a limited time.
        properties:
          spec:
            description: >-
              The permission to call tools. Either set `principal`, `agent` and `scopes` for
              the operator to sign, or set `envelope`.
            properties:
              agent:
                description: The name of the agent. Rules see it as `Agent::"<agent>"`.
                maxLength: 256
                minLength: 1
                nullable: true
                type: string
              agentKey:
                description: >-
                  The agent's own public key, as PEM. It lets the agent delegate the grant with
                  `custody delegate`. Such a grant cannot be another grant's `parentRef`.
                nullable: true
                type: string
              envelope:
                description: >-
                  A grant that the principal signed with `custody grant`, as JSON, without its
                  holder's secret. The policy must list the key in `trustedPrincipalKeys`.
                maxLength: 65536
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: "remove holderSecret from the envelope: it is the agent's credential, and anybody who reads this resource could use it"
                  rule: "!self.contains('holderSecret')"
              limits:
                description: Limits on the number of calls.
                nullable: true
                properties:
                  callsPerMinute:
                    description: The most calls in one minute. Unlimited if unset.
                    format: int64
                    minimum: 0
                    nullable: true
                    type: integer
                    maximum: 4294967295
                  totalCalls:
                    description: The most calls in all. Unlimited if unset.
                    format: int64
                    minimum: 0
                    nullable: true
                    type: integer
                    maximum: 4294967295
                type: object
              parentRef:
                description: >-
                  The AgentGrant in this namespace from which this one is delegated. Stopping the
                  parent stops this grant too.
                nullable: true
                properties:
                  name:
                    description: The name of the object.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              policyRef:
                description: >-
                  The CustodyPolicy whose gateway serves the grant. A policy in another namespace
                  must allow this namespace in `grantsFrom`.
                properties:
                  name:
                    description: The name of the object.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: The namespace of the object. Defaults to this resource's namespace.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: policyRef cannot change; make a new grant
                  rule: self == oldSelf
              principal:
                description: >-
                  The person or team on whose authority the agent acts. The operator signs this
                  name; the person does not.
                maxLength: 256
                minLength: 1
                nullable: true
                type: string
              renew:
                description: >-
                  Sign the grant again each time that half of `ttl` has passed. The token stays
                  the same.
                type: boolean
              scopes:
                description: The exact names of the tools that the agent may call.
                items:
                  maxLength: 256
                  minLength: 1
                  type: string
                maxItems: 1024
                minItems: 1
                type: array
              serviceAccountRef:
                description: >-
                  The ServiceAccount that may use the grant, with a projected token for the
                  audience in the status. If neither this nor `subjects` is set, the operator writes a
                  token to the Secret `<name>-grant`.
                nullable: true
                properties:
                  name:
                    description: The name of the object.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: The namespace of the object. Defaults to this resource's namespace.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - name
                type: object
              subjects:
                description: The users and groups of the policy's OIDC provider who may use the grant.
                items:
                  description: A user or a group of the OIDC provider.
                  properties:
                    group:
                      description: The name of a group. Every member may use the grant.
                      nullable: true
                      type: string
                    user:
                      description: The name of a user.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: "set exactly one of: user, group"
                    rule: "(has(self.user) ? 1 : 0) + (has(self.group) ? 1 : 0) == 1"
                maxItems: 256
                minItems: 1
                type: array
              ttl:
                description: >-
                  How long the grant is valid, counted from when a grant with this name was first
                  created. Editing or recreating the grant does not restart that time. Defaults to
                  `24h`. A grant never outlasts its parent.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a length of time such as 90s, 1h30m or 30d
                  rule: >-
                    self != '' &&
                    self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
            required:
            - policyRef
            type: object
            x-kubernetes-validations:
            - message: "set at most one of: serviceAccountRef, subjects"
              rule: "(has(self.serviceAccountRef) ? 1 : 0) + (has(self.subjects) ? 1 : 0) <= 1"
            - message: set principal, agent and scopes, or an envelope that the principal signed
              rule: >-
                has(self.envelope) || (has(self.principal) && has(self.agent) &&
                has(self.scopes))
            - message: an envelope says everything itself; set only policyRef beside it
              rule: "!has(self.envelope) || !(has(self.principal) || has(self.agent) || has(self.scopes) || has(self.ttl) || has(self.renew) || has(self.serviceAccountRef) || has(self.subjects) || has(self.parentRef) || has(self.agentKey) || has(self.limits))"
          status:
            description: >-
              The signed grant, and the fields that stop it. The grant is `Ready` while it is
              signed, valid and served.
            nullable: true
            properties:
              agent:
                description: The agent that the signed grant names.
                nullable: true
                type: string
              audience:
                description: The audience to request a token for, if the grant is used by a ServiceAccount.
                nullable: true
                type: string
              conditions:
                description: >-
                  The conditions. `Ready` is true when this generation is in effect. Every other
                  condition reports a problem, and appears only while the problem lasts.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              digest:
                description: The digest of the signed grant.
                nullable: true
                type: string
              envelope:
                description: The grant as the operator signed it. It cannot be used as a credential.
                nullable: true
                type: string
              expiresAt:
                description: When the grant expires.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              principal:
                description: The principal that the signed grant names.
                nullable: true
                type: string
              reason:
                description: >-
                  Why the grant was stopped. The reason is included in the signed statement in
                  the log.
                maxLength: 1024
                nullable: true
                type: string
              revocationRecorded:
                description: >-
                  Whether the operator has recorded the revocation outside this resource. Until
                  then, a revoked grant cannot be deleted.
                nullable: true
                type: boolean
              revoked:
                description: >-
                  Set this to true to revoke the grant permanently. The name stays revoked even
                  after the resource is deleted.
                nullable: true
                type: boolean
              secretName:
                description: >-
                  The Secret that holds `url`, `token` and `mcp.json`, if the grant is used with
                  a token.
                nullable: true
                type: string
              suspended:
                description: Set this to true to suspend the grant, and clear it to resume.
                nullable: true
                type: boolean
              url:
                description: The URL of the gateway's MCP endpoint.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: AgentGrant
        type: object
        x-kubernetes-validations:
        - message: >-
            a revocation cannot be undone; make a grant with a new name, and use
            status.suspended for a stop that can
          rule: "!(has(oldSelf.status) && has(oldSelf.status.revoked) && oldSelf.status.revoked) || (has(self.status) && has(self.status.revoked) && self.status.revoked)"
        - message: the name must be at most 63 characters
          rule: self.metadata.name.size() <= 63
    selectableFields:
    - jsonPath: .spec.policyRef.name
    served: true
    storage: true
    subresources:
      status: {}
