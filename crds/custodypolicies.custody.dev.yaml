# Generated from crates/api.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: custodypolicies.custody.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: custody.dev
  names:
    categories:
    - custody
    kind: CustodyPolicy
    plural: custodypolicies
    shortNames:
    - cpol
    singular: custodypolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.tools
      name: Tools
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .status.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A gateway in front of some tools, and the rules for calling them.
        properties:
          spec:
            description: The tools behind one gateway, and the rules for calling them.
            properties:
              acceptUnboundGrants:
                description: >-
                  Serve an `envelope` that names no holder. Anybody who has seen one of its
                  receipts can then use it.
                type: boolean
              approvals:
                description: Which calls need a human's signature.
                nullable: true
                properties:
                  maxLifetime:
                    description: The longest window that an approval may have. Defaults to `1h`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time such as 90s, 1h30m or 30d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                  tools:
                    description: The rules.
                    items:
                      description: The approval that calls of a tool need.
                      properties:
                        fields:
                          description: The arguments that hold the action's fields, where they have other names.
                          nullable: true
                          properties:
                            amount:
                              description: The argument with the amount in minor units. Defaults to `amount`.
                              nullable: true
                              type: string
                            beneficiary:
                              description: The argument that names who benefits. Defaults to `beneficiary`.
                              nullable: true
                              type: string
                            currency:
                              description: The argument with the currency. Defaults to `currency`.
                              nullable: true
                              type: string
                          type: object
                        minApprovers:
                          description: "How many approvers must sign: 1, the default, or 2."
                          format: int64
                          maximum: 255
                          minimum: 0
                          nullable: true
                          type: integer
                        tool:
                          description: >-
                            The tool, or a pattern such as `write_*`. Every rule that matches a tool
                            applies to it; `"*"` alone covers the tools that no other rule matches.
                          type: string
                        when:
                          description: >-
                            A Cedar condition such as `context.args.amount > 50000`. Without one, every
                            call needs approval.
                          nullable: true
                          type: string
                      required:
                      - tool
                      type: object
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - tool
                    x-kubernetes-list-type: map
                  trustedKeys:
                    description: The approvers' public keys, as PEM.
                    items:
                      type: string
                    minItems: 1
                    type: array
                  wait:
                    description: >-
                      How long a call waits for its approval before it answers that it is pending.
                      Defaults to `20s`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time such as 90s, 1h30m or 30d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                  webhookFrom:
                    description: The URL of a Slack-compatible webhook that is told of each request.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: The Secret, in this namespace, and its key.
                        properties:
                          key:
                            description: The key.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                required:
                - tools
                - trustedKeys
                type: object
              archive:
                description: A bucket that the store is copied to, for years of evidence.
                nullable: true
                properties:
                  bucket:
                    description: The place in the bucket. Give each policy a prefix of its own.
                    properties:
                      accessKeyIdFrom:
                        description: The access key's id. Without one, the pod's own identity is used.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: The Secret, in this namespace, and its key.
                            properties:
                              key:
                                description: The key.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                      endpoint:
                        description: The address of a server other than AWS.
                        maxLength: 2048
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be an http:// or https:// address with no user name or password in it
                          rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                      region:
                        description: The region. Defaults to `us-east-1`.
                        nullable: true
                        type: string
                      secretAccessKeyFrom:
                        description: The access key's secret.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: The Secret, in this namespace, and its key.
                            properties:
                              key:
                                description: The key.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                      url:
                        description: The bucket and a prefix, as `s3://bucket/prefix`.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must start with s3://
                          rule: self.startsWith('s3://')
                    required:
                    - url
                    type: object
                    x-kubernetes-validations:
                    - message: set accessKeyIdFrom and secretAccessKeyFrom together
                      rule: has(self.accessKeyIdFrom) == has(self.secretAccessKeyFrom)
                  retain:
                    description: >-
                      How many days the store keeps a call, such as `90d`. A call is pruned only once
                      it has been read back from the archive. Unset, nothing is pruned.
                    maxLength: 8
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a number of days such as 90d
                      rule: self.matches('^[0-9]{1,5}d$')
                required:
                - bucket
                type: object
              capture:
                additionalProperties:
                  description: >-
                    What the receipts of one tool show. Once any side is private, a side left unset
                    is withheld whole.
                  properties:
                    args:
                      description: The call's arguments.
                      nullable: true
                      properties:
                        clear:
                          description: Top-level fields that stay readable, each whole.
                          items:
                            type: string
                          type: array
                        mode:
                          description: How the fields outside `clear` are recorded.
                          enum:
                          - clear
                          - digest
                          - encrypted
                          type: string
                      required:
                      - mode
                      type: object
                    facts:
                      description: The facts that the policy read.
                      nullable: true
                      properties:
                        clear:
                          description: Top-level fields that stay readable, each whole.
                          items:
                            type: string
                          type: array
                        mode:
                          description: How the fields outside `clear` are recorded.
                          enum:
                          - clear
                          - digest
                          - encrypted
                          type: string
                      required:
                      - mode
                      type: object
                    result:
                      description: The tool's result.
                      nullable: true
                      properties:
                        clear:
                          description: Top-level fields that stay readable, each whole.
                          items:
                            type: string
                          type: array
                        mode:
                          description: How the fields outside `clear` are recorded.
                          enum:
                          - clear
                          - digest
                          - encrypted
                          type: string
                      required:
                      - mode
                      type: object
                  type: object
                description: >-
                  What receipts keep private, by tool name or pattern. A receipt shows only what
                  every matching rule shows; `"*"` alone covers the tools that no other rule
                  matches.
                nullable: true
                type: object
              captureKeyFrom:
                description: "The key of the capture mode `encrypted`: 32 bytes as hex or base64. Keep old keys: each opens the receipts made under it."
                nullable: true
                properties:
                  secretKeyRef:
                    description: The Secret, in this namespace, and its key.
                    properties:
                      key:
                        description: The key.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              cedar:
                description: >-
                  The rules. An edit that does not compile, or fails its tests, leaves the last
                  good one in force.
                properties:
                  candidate:
                    description: >-
                      A second policy, evaluated beside the enforced one. Where they disagree, the
                      receipt says so.
                    nullable: true
                    properties:
                      configMapRef:
                        description: The ConfigMap that holds it.
                        nullable: true
                        properties:
                          key:
                            description: >-
                              The key. Needed only when the ConfigMap has several, and not exactly one ends
                              in `.cedar` (for tests, `.yaml`).
                            nullable: true
                            type: string
                          name:
                            description: The ConfigMap's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      inline:
                        description: The text itself.
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: "set exactly one of: inline, configMapRef"
                      rule: "(has(self.inline) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) == 1"
                  configMapRef:
                    description: The ConfigMap that holds it.
                    nullable: true
                    properties:
                      key:
                        description: >-
                          The key. Needed only when the ConfigMap has several, and not exactly one ends
                          in `.cedar` (for tests, `.yaml`).
                        nullable: true
                        type: string
                      name:
                        description: The ConfigMap's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  inline:
                    description: The policy's text.
                    nullable: true
                    type: string
                  tests:
                    description: Cases for `custody policy test`, which an edit must pass before it is enforced.
                    nullable: true
                    properties:
                      configMapRef:
                        description: The ConfigMap that holds it.
                        nullable: true
                        properties:
                          key:
                            description: >-
                              The key. Needed only when the ConfigMap has several, and not exactly one ends
                              in `.cedar` (for tests, `.yaml`).
                            nullable: true
                            type: string
                          name:
                            description: The ConfigMap's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      inline:
                        description: The text itself.
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: "set exactly one of: inline, configMapRef"
                      rule: "(has(self.inline) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) == 1"
                type: object
                x-kubernetes-validations:
                - message: "set exactly one of: inline, configMapRef"
                  rule: "(has(self.inline) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) == 1"
              facts:
                description: Reads that the gateway makes before the rules decide.
                items:
                  description: >-
                    A read that the gateway makes before the policy decides. Cedar sees it as
                    `context.facts.<name>`.
                  properties:
                    args:
                      additionalProperties:
                        type: string
                      default: {}
                      description: >-
                        Its arguments. `$args.<key>` copies an argument of the agent's call; any other
                        text is a constant.
                      type: object
                    forTools:
                      description: The tools whose calls need this fact, by name or by a pattern such as `write_*`.
                      items:
                        type: string
                      type: array
                    name:
                      description: The fact's name in the policy and on the receipt.
                      type: string
                    optional:
                      default: false
                      description: >-
                        Skip the lookup, instead of denying the call, when an argument to copy is
                        absent.
                      type: boolean
                    tool:
                      description: The tool to call. It must only read, and need not be in the agent's scopes.
                      type: string
                  required:
                  - forTools
                  - name
                  - tool
                  type: object
                type: array
              grantsFrom:
                description: Which AgentGrants of other namespaces count. One must fit a whole entry.
                items:
                  description: The bounds within which other namespaces may write grants.
                  properties:
                    maxTtl:
                      description: >-
                        The longest `ttl`. With one, `renew` is refused, since it would make a grant
                        last for ever.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length of time such as 90s, 1h30m or 30d
                        rule: >-
                          self != '' &&
                          self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                    namespaces:
                      description: The namespaces. `"*"` is all.
                      items:
                        type: string
                      minItems: 1
                      type: array
                    principals:
                      description: The principals that their grants may name. Defaults to any.
                      items:
                        type: string
                      minItems: 1
                      nullable: true
                      type: array
                    scopes:
                      description: The tools that their grants may name. `"*"` is all.
                      items:
                        type: string
                      minItems: 1
                      type: array
                  required:
                  - namespaces
                  - scopes
                  type: object
                maxItems: 64
                type: array
              keyFrom:
                description: The Ed25519 key, as PEM, that signs receipts. One is generated if this is unset.
                nullable: true
                properties:
                  secretKeyRef:
                    description: The Secret, in this namespace, and its key.
                    properties:
                      key:
                        description: The key.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              limits:
                description: The largest input that the gateway takes.
                nullable: true
                properties:
                  maxBytesInFlight:
                    description: >-
                      How much memory all calls in flight may take together, in bytes. It must be at
                      least 16 MiB. Defaults to half of the container's memory limit. Without such a
                      limit, it defaults to 256 MiB or to 16 times the largest message, whichever is more.
                    format: int64
                    minimum: 0
                    nullable: true
                    type: integer
                    maximum: 4294967295
                  maxDepth:
                    default: 64
                    description: >-
                      How many levels of arrays and objects a message may have. Defaults to 64; at
                      most 200.
                    format: int64
                    maximum: 255
                    minimum: 0
                    type: integer
                  maxRequestBytes:
                    default: 4194304
                    description: The largest request body, in bytes. Defaults to 4 MiB.
                    format: int64
                    minimum: 0
                    type: integer
                    maximum: 4294967295
                  maxResultBytes:
                    default: 16777216
                    description: The largest answer of an upstream, in bytes. Defaults to 16 MiB.
                    format: int64
                    minimum: 0
                    type: integer
                    maximum: 4294967295
                type: object
              log:
                description: The log that receives the hash of each receipt.
                properties:
                  caFrom:
                    description: PEM certificates to trust beside the public roots.
                    nullable: true
                    properties:
                      configMapKeyRef:
                        description: A ConfigMap in this namespace, and its key.
                        nullable: true
                        properties:
                          key:
                            description: The key.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      secretKeyRef:
                        description: A Secret in this namespace, and its key.
                        nullable: true
                        properties:
                          key:
                            description: The key.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: "set exactly one of: secretKeyRef, configMapKeyRef"
                      rule: "(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1"
                  keys:
                    description: That log's public keys, as PEM. A head that none of them signed is refused.
                    items:
                      type: string
                    minItems: 1
                    type: array
                  logId:
                    description: The id that its heads must name.
                    nullable: true
                    type: string
                  ref:
                    description: >-
                      A CustodyLog. One in another namespace must list this one in
                      `allowedNamespaces`.
                    nullable: true
                    properties:
                      name:
                        description: Its name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace. Defaults to this resource's.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - name
                    type: object
                  timeout:
                    description: How long to wait for the log. Defaults to `10s`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time such as 90s, 1h30m or 30d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                  tokenFrom:
                    description: The token to append with.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: The Secret, in this namespace, and its key.
                        properties:
                          key:
                            description: The key.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                  url:
                    description: The address of a log that is run elsewhere, with the tenant's path.
                    maxLength: 2048
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// address with no user name or password in it
                      rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                type: object
                x-kubernetes-validations:
                - message: "set exactly one of: ref, url"
                  rule: "(has(self.ref) ? 1 : 0) + (has(self.url) ? 1 : 0) == 1"
                - message: url and keys go together
                  rule: has(self.url) == has(self.keys)
                - message: logId, tokenFrom and caFrom go with url, not with ref
                  rule: has(self.url) || !(has(self.logId) || has(self.tokenFrom) || has(self.caFrom))
              maxStaleness:
                description: >-
                  How long a gateway that cannot reach the API server keeps serving. Defaults to
                  `60s`; at least `5s`.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a length of time such as 90s, 1h30m or 30d
                  rule: >-
                    self != '' &&
                    self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
              mode:
                default: enforce
                description: "`enforce`, or `observe` to record the rules' decisions and forward the call anyway."
                enum:
                - enforce
                - observe
                type: string
              network:
                description: How the gateway is reached.
                nullable: true
                properties:
                  allowFromNamespaces:
                    description: >-
                      Make a NetworkPolicy that admits only this namespace, the operator's,
                      Prometheus's and those listed. Unset, anybody may connect; requests are authenticated
                      either way.
                    items:
                      type: string
                    nullable: true
                    type: array
                  httpRoute:
                    description: Make a Gateway API HTTPRoute.
                    nullable: true
                    properties:
                      hostnames:
                        description: The host names. Defaults to the listener's.
                        items:
                          type: string
                        type: array
                      parentRefs:
                        description: The Gateways to attach to.
                        items:
                          description: A Gateway of the Gateway API.
                          properties:
                            name:
                              description: Its name.
                              type: string
                            namespace:
                              description: Its namespace. Defaults to this resource's.
                              nullable: true
                              type: string
                            sectionName:
                              description: One of its listeners. Defaults to all.
                              nullable: true
                              type: string
                          required:
                          - name
                          type: object
                        minItems: 1
                        type: array
                    required:
                    - parentRefs
                    type: object
                  ingress:
                    description: Make an Ingress.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the ingress controller or cert-manager.
                        type: object
                      className:
                        description: The IngressClass. Defaults to the cluster's.
                        nullable: true
                        type: string
                      host:
                        description: The host name.
                        type: string
                      tlsSecretName:
                        description: The Secret with the certificate for `host`.
                        nullable: true
                        type: string
                    required:
                    - host
                    type: object
                  tlsSecretRef:
                    description: >-
                      Serve HTTPS with the `tls.crt` and `tls.key` of this Secret, as cert-manager
                      writes them. A renewed certificate is picked up without a restart.
                    nullable: true
                    properties:
                      name:
                        description: Its name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                type: object
              oidc:
                description: The provider that vouches for the `subjects` of grants.
                nullable: true
                properties:
                  audience:
                    description: >-
                      The audience that tokens must name. Defaults to `publicUrl`, with or without
                      `/mcp`.
                    nullable: true
                    type: string
                  ca:
                    description: PEM certificates to trust for the provider, beside the public roots.
                    nullable: true
                    type: string
                  groupsClaim:
                    description: The claim that lists the user's groups. Defaults to `groups`.
                    nullable: true
                    type: string
                  issuer:
                    description: The issuer's URL, under which its discovery document is served.
                    type: string
                  scopes:
                    description: >-
                      The OAuth scopes that clients should ask for, if the provider needs any to
                      issue those claims.
                    items:
                      type: string
                    type: array
                  usernameClaim:
                    description: The claim that names the user. Defaults to `sub`.
                    nullable: true
                    type: string
                required:
                - issuer
                type: object
              operations:
                description: Which calls move money, and against which budgets.
                nullable: true
                properties:
                  budgets:
                    description: The budgets that the tools draw on.
                    items:
                      description: An amount that all agents together may spend in one UTC day.
                      properties:
                        currency:
                          description: Its currency, as three capitals.
                          type: string
                        id:
                          description: The budget's name, of at most 128 characters.
                          type: string
                        limit:
                          description: The amount, in minor units.
                          format: int64
                          type: integer
                      required:
                      - currency
                      - id
                      - limit
                      type: object
                    type: array
                  reconcileAfterSeconds:
                    description: >-
                      After how many seconds the gateway first asks the provider about an open
                      operation. Defaults to 60; 0 leaves that to `custody reconcile`.
                    format: int64
                    minimum: 0
                    nullable: true
                    type: integer
                    maximum: 4294967295
                  stuckAfterSeconds:
                    description: After how many seconds an open operation counts as stuck. Defaults to 3600.
                    format: int64
                    minimum: 0
                    nullable: true
                    type: integer
                    maximum: 4294967295
                  tools:
                    description: The tools. They are always pre-committed.
                    items:
                      description: A tool that moves money.
                      properties:
                        amountField:
                          description: The argument with the amount in minor units. Defaults to `amount`.
                          nullable: true
                          type: string
                        budget:
                          description: The id of the budget that it draws on.
                          type: string
                        currencyField:
                          description: The argument with the currency. Defaults to `currency`.
                          nullable: true
                          type: string
                        idFrom:
                          description: "`$args.<key>`: derive the operation's id from this argument, for agents that cannot send one."
                          nullable: true
                          type: string
                        idempotencyHeader:
                          description: >-
                            The header that carries the idempotency key to a REST upstream. Defaults to
                            `Idempotency-Key`.
                          nullable: true
                          type: string
                        reconcile:
                          description: How to ask the provider what became of an operation.
                          properties:
                            args:
                              additionalProperties:
                                type: string
                              default: {}
                              description: Its arguments. `$operation.idempotencyKey` stands for the operation's key.
                              type: object
                            confirmed:
                              description: The statuses that mean that the money moved.
                              items:
                                type: string
                              type: array
                            failed:
                              description: The final statuses that mean that it did not.
                              items:
                                type: string
                              type: array
                            identityPath:
                              description: >-
                                The dotted path of the idempotency key in the answer. Defaults to
                                `idempotencyKey`.
                              nullable: true
                              type: string
                            pending:
                              description: The statuses that mean that the provider is still at work.
                              items:
                                type: string
                              type: array
                            statusPath:
                              description: The dotted path of the provider's status in the answer.
                              type: string
                            tool:
                              description: The tool to call. It must only read.
                              type: string
                          required:
                          - confirmed
                          - failed
                          - statusPath
                          - tool
                          type: object
                        tool:
                          description: >-
                            The tool's name, or a pattern such as `pay_*`. A rule with the name wins over
                            one with a pattern.
                          type: string
                      required:
                      - budget
                      - reconcile
                      - tool
                      type: object
                    type: array
                required:
                - budgets
                - tools
                type: object
              otel:
                description: The collector that gets one span for each receipt.
                nullable: true
                properties:
                  headersFrom:
                    additionalProperties:
                      description: A value that is kept in a Secret.
                      properties:
                        secretKeyRef:
                          description: The Secret, in this namespace, and its key.
                          properties:
                            key:
                              description: The key.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secretKeyRef
                      type: object
                    description: Headers for each request, such as an API key.
                    type: object
                  protocol:
                    description: "How spans are sent to a collector: `grpc`, `http/protobuf` or `http/json`."
                    enum:
                    - grpc
                    - http/protobuf
                    - http/json
                    nullable: true
                    type: string
                  serviceName:
                    description: The spans' `service.name`. Defaults to `agent-custody`.
                    nullable: true
                    type: string
                  url:
                    description: The collector's address, without `/v1/traces`.
                    maxLength: 2048
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// address with no user name or password in it
                      rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                type: object
              pins:
                additionalProperties:
                  type: string
                description: "The reviewed definitions of tools: a digest from `custody tools list` by tool name. A tool whose definition differs is withheld. A pattern pins all the tools that it matches together."
                type: object
              pod:
                description: Changes to the gateway's pods.
                nullable: true
                properties:
                  affinity:
                    description: Affinity, as in a Pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: More annotations.
                    type: object
                  env:
                    description: More environment variables, such as `HTTPS_PROXY` or `OTEL_*`.
                    items:
                      description: An environment variable.
                      properties:
                        name:
                          description: Its name.
                          type: string
                        value:
                          description: Its value.
                          nullable: true
                          type: string
                        valueFrom:
                          description: Where its value is kept. When that changes, the pods are replaced.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: A ConfigMap in this namespace, and its key.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: A Secret in this namespace, and its key.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: "set exactly one of: secretKeyRef, configMapKeyRef"
                            rule: "(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1"
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: "set exactly one of: value, valueFrom"
                        rule: "(has(self.value) ? 1 : 0) + (has(self.valueFrom) ? 1 : 0) == 1"
                    maxItems: 128
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  image:
                    description: The Custody image. Defaults to the one that the operator was installed with.
                    nullable: true
                    type: string
                  imagePullSecrets:
                    description: Secrets to pull images with.
                    items:
                      description: An object in this namespace.
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: More labels.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the node must have.
                    type: object
                  priorityClassName:
                    description: The PriorityClass.
                    nullable: true
                    type: string
                  resources:
                    description: >-
                      Requests and limits, as in a container. Defaults to small requests and no
                      limits, but a gateway requests and is limited to 512Mi of memory unless this names an
                      amount of memory.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  securityContext:
                    description: >-
                      Fields of a Pod's security context, such as `runAsUser` or `fsGroup`, over the
                      defaults.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  serviceAccountName:
                    description: >-
                      An existing ServiceAccount to run as, for example one that is bound to a cloud
                      role.
                    nullable: true
                    type: string
                  tolerations:
                    description: Tolerations, as in a Pod.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  topologySpreadConstraints:
                    description: Topology spread constraints, as in a Pod.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              precommit:
                description: >-
                  The tools whose authorization is in the log before they run, by name or by a
                  pattern such as `write_*`.
                items:
                  type: string
                type: array
              principalKeyFrom:
                description: The Ed25519 key, as PEM, that signs grants. One is generated if this is unset.
                nullable: true
                properties:
                  secretKeyRef:
                    description: The Secret, in this namespace, and its key.
                    properties:
                      key:
                        description: The key.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              publicUrl:
                description: >-
                  The address under which clients outside the cluster reach the gateway, without
                  `/mcp`.
                maxLength: 2048
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be an http:// or https:// address with no user name or password in it
                  rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
              replicas:
                description: >-
                  The number of gateway pods. Leave it unset for one, or for an autoscaler to
                  decide.
                format: int32
                minimum: 0
                nullable: true
                type: integer
              splunk:
                description: The Splunk collector that gets one event for each receipt.
                nullable: true
                properties:
                  host:
                    description: The events' host.
                    nullable: true
                    type: string
                  index:
                    description: The events' index. Defaults to the token's.
                    nullable: true
                    type: string
                  source:
                    description: The events' source. Defaults to `agent-custody`.
                    nullable: true
                    type: string
                  sourcetype:
                    description: The events' source type. Defaults to `agent-custody:receipt`.
                    nullable: true
                    type: string
                  tokenFrom:
                    description: The collector's token.
                    properties:
                      secretKeyRef:
                        description: The Secret, in this namespace, and its key.
                        properties:
                          key:
                            description: The key.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                  url:
                    description: The collector's address, without `/services/collector/event`.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// address with no user name or password in it
                      rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                required:
                - tokenFrom
                - url
                type: object
              store:
                description: Where receipts are kept. Defaults to a volume.
                nullable: true
                properties:
                  postgres:
                    description: In Postgres, with any number of replicas.
                    nullable: true
                    properties:
                      urlFrom:
                        description: >-
                          Its `postgres://` URL. In the `-app` Secret of CloudNativePG that is the key
                          `uri`.
                        properties:
                          secretKeyRef:
                            description: The Secret, in this namespace, and its key.
                            properties:
                              key:
                                description: The key.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                    required:
                    - urlFrom
                    type: object
                  volume:
                    description: On a volume, with one replica. This is the default.
                    nullable: true
                    properties:
                      size:
                        description: Its size. Defaults to `10Gi`. It can grow if the StorageClass allows that.
                        maxLength: 32
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a size such as 10Gi
                          rule: isQuantity(self)
                      storageClassName:
                        description: The StorageClass of a new claim. Defaults to the cluster's.
                        nullable: true
                        type: string
                    type: object
                type: object
                x-kubernetes-validations:
                - message: "set at most one of: volume, postgres"
                  rule: "(has(self.volume) ? 1 : 0) + (has(self.postgres) ? 1 : 0) <= 1"
              strict:
                description: Pre-commit every call, and answer only once its receipt is in the log.
                type: boolean
              trustedPrincipalKeys:
                description: >-
                  The public keys, as PEM, of principals who sign an AgentGrant's `envelope`
                  themselves.
                items:
                  type: string
                type: array
              upstreams:
                description: The servers whose tools the gateway offers.
                items:
                  description: A server whose tools the gateway offers.
                  properties:
                    a2a:
                      description: An agent that speaks A2A.
                      nullable: true
                      properties:
                        caFrom:
                          description: PEM certificates to trust beside the public roots.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: A ConfigMap in this namespace, and its key.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: A Secret in this namespace, and its key.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: "set exactly one of: secretKeyRef, configMapKeyRef"
                            rule: "(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1"
                        headers:
                          additionalProperties:
                            type: string
                          description: Headers for every request. Put credentials in `headersFrom`.
                          type: object
                        headersFrom:
                          additionalProperties:
                            description: A value that is kept in a Secret.
                            properties:
                              secretKeyRef:
                                description: The Secret, in this namespace, and its key.
                                properties:
                                  key:
                                    description: The key.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            required:
                            - secretKeyRef
                            type: object
                          description: >-
                            Headers whose whole values are kept in Secrets. A change takes effect at once,
                            and drops no call.
                          type: object
                        oauth:
                          description: How to obtain a token from an OAuth server.
                          nullable: true
                          properties:
                            audience:
                              description: The audience to ask for.
                              nullable: true
                              type: string
                            clientId:
                              description: The client's id.
                              type: string
                            clientSecretFrom:
                              description: The client's secret.
                              properties:
                                secretKeyRef:
                                  description: The Secret, in this namespace, and its key.
                                  properties:
                                    key:
                                      description: The key.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            flow:
                              default: clientCredentials
                              description: "`clientCredentials` for the gateway's own token, or `tokenExchange` for the caller's (RFC 8693)."
                              enum:
                              - clientCredentials
                              - tokenExchange
                              type: string
                            scopes:
                              description: The scopes to ask for.
                              items:
                                type: string
                              type: array
                            tokenUrl:
                              description: The token endpoint.
                              maxLength: 2048
                              type: string
                              x-kubernetes-validations:
                              - message: must be an http:// or https:// address with no user name or password in it
                                rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                          required:
                          - clientId
                          - clientSecretFrom
                          - tokenUrl
                          type: object
                        prefix:
                          description: Its tools are `<prefix>.send` and `<prefix>.card`. Defaults to `a2a`.
                          nullable: true
                          type: string
                        tokenFrom:
                          description: "A token to send as `Authorization: Bearer <token>`."
                          nullable: true
                          properties:
                            secretKeyRef:
                              description: The Secret, in this namespace, and its key.
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        url:
                          description: The agent's address, or its card's.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// address with no user name or password in it
                            rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                      required:
                      - url
                      type: object
                    aliases:
                      additionalProperties:
                        type: string
                      description: The names that agents, grants and rules use, by the upstream's own names.
                      type: object
                    container:
                      description: A stdio MCP server, which the operator runs in a pod of its own.
                      nullable: true
                      properties:
                        args:
                          description: More arguments.
                          items:
                            type: string
                          type: array
                        command:
                          description: The program and its first arguments. The image's entrypoint is not used.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        denyEgress:
                          description: Let the pod open no connections at all.
                          type: boolean
                        env:
                          description: The program's variables. Their values reach this pod alone.
                          items:
                            description: An environment variable.
                            properties:
                              name:
                                description: Its name.
                                type: string
                              value:
                                description: Its value.
                                nullable: true
                                type: string
                              valueFrom:
                                description: Where its value is kept. When that changes, the pods are replaced.
                                nullable: true
                                properties:
                                  configMapKeyRef:
                                    description: A ConfigMap in this namespace, and its key.
                                    nullable: true
                                    properties:
                                      key:
                                        description: The key.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: The object's name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - key
                                    - name
                                    type: object
                                  secretKeyRef:
                                    description: A Secret in this namespace, and its key.
                                    nullable: true
                                    properties:
                                      key:
                                        description: The key.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: The object's name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                                x-kubernetes-validations:
                                - message: "set exactly one of: secretKeyRef, configMapKeyRef"
                                  rule: "(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1"
                            required:
                            - name
                            type: object
                            x-kubernetes-validations:
                            - message: "set exactly one of: value, valueFrom"
                              rule: "(has(self.value) ? 1 : 0) + (has(self.valueFrom) ? 1 : 0) == 1"
                          maxItems: 128
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        image:
                          description: >-
                            The image. It needs no shell, and must be able to run as any user with only
                            `/tmp` writable.
                          minLength: 1
                          type: string
                        pod:
                          description: Changes to its pod.
                          nullable: true
                          properties:
                            affinity:
                              description: Affinity, as in a Pod.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            annotations:
                              additionalProperties:
                                type: string
                              description: More annotations.
                              type: object
                            env:
                              description: More environment variables, such as `HTTPS_PROXY` or `OTEL_*`.
                              items:
                                description: An environment variable.
                                properties:
                                  name:
                                    description: Its name.
                                    type: string
                                  value:
                                    description: Its value.
                                    nullable: true
                                    type: string
                                  valueFrom:
                                    description: Where its value is kept. When that changes, the pods are replaced.
                                    nullable: true
                                    properties:
                                      configMapKeyRef:
                                        description: A ConfigMap in this namespace, and its key.
                                        nullable: true
                                        properties:
                                          key:
                                            description: The key.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                          name:
                                            description: The object's name.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                        required:
                                        - key
                                        - name
                                        type: object
                                      secretKeyRef:
                                        description: A Secret in this namespace, and its key.
                                        nullable: true
                                        properties:
                                          key:
                                            description: The key.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                          name:
                                            description: The object's name.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                    x-kubernetes-validations:
                                    - message: "set exactly one of: secretKeyRef, configMapKeyRef"
                                      rule: "(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1"
                                required:
                                - name
                                type: object
                                x-kubernetes-validations:
                                - message: "set exactly one of: value, valueFrom"
                                  rule: "(has(self.value) ? 1 : 0) + (has(self.valueFrom) ? 1 : 0) == 1"
                              maxItems: 128
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                            image:
                              description: The Custody image. Defaults to the one that the operator was installed with.
                              nullable: true
                              type: string
                            imagePullSecrets:
                              description: Secrets to pull images with.
                              items:
                                description: An object in this namespace.
                                properties:
                                  name:
                                    description: Its name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            labels:
                              additionalProperties:
                                type: string
                              description: More labels.
                              type: object
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: Labels that the node must have.
                              type: object
                            priorityClassName:
                              description: The PriorityClass.
                              nullable: true
                              type: string
                            resources:
                              description: >-
                                Requests and limits, as in a container. Defaults to small requests and no
                                limits, but a gateway requests and is limited to 512Mi of memory unless this names an
                                amount of memory.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            securityContext:
                              description: >-
                                Fields of a Pod's security context, such as `runAsUser` or `fsGroup`, over the
                                defaults.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            serviceAccountName:
                              description: >-
                                An existing ServiceAccount to run as, for example one that is bound to a cloud
                                role.
                              nullable: true
                              type: string
                            tolerations:
                              description: Tolerations, as in a Pod.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            topologySpreadConstraints:
                              description: Topology spread constraints, as in a Pod.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          type: object
                      required:
                      - command
                      - image
                      type: object
                    maxSessions:
                      description: >-
                        How many callers may have a session or process at once. Defaults to 500
                        sessions, or to one process for each 128 MiB of the pod's memory limit, from 4 to 32.
                      format: int64
                      minimum: 1
                      nullable: true
                      type: integer
                      maximum: 4294967295
                    mcp:
                      description: An MCP server over Streamable HTTP.
                      nullable: true
                      properties:
                        caFrom:
                          description: PEM certificates to trust beside the public roots.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: A ConfigMap in this namespace, and its key.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: A Secret in this namespace, and its key.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: "set exactly one of: secretKeyRef, configMapKeyRef"
                            rule: "(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1"
                        headers:
                          additionalProperties:
                            type: string
                          description: Headers for every request. Put credentials in `headersFrom`.
                          type: object
                        headersFrom:
                          additionalProperties:
                            description: A value that is kept in a Secret.
                            properties:
                              secretKeyRef:
                                description: The Secret, in this namespace, and its key.
                                properties:
                                  key:
                                    description: The key.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            required:
                            - secretKeyRef
                            type: object
                          description: >-
                            Headers whose whole values are kept in Secrets. A change takes effect at once,
                            and drops no call.
                          type: object
                        oauth:
                          description: How to obtain a token from an OAuth server.
                          nullable: true
                          properties:
                            audience:
                              description: The audience to ask for.
                              nullable: true
                              type: string
                            clientId:
                              description: The client's id.
                              type: string
                            clientSecretFrom:
                              description: The client's secret.
                              properties:
                                secretKeyRef:
                                  description: The Secret, in this namespace, and its key.
                                  properties:
                                    key:
                                      description: The key.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            flow:
                              default: clientCredentials
                              description: "`clientCredentials` for the gateway's own token, or `tokenExchange` for the caller's (RFC 8693)."
                              enum:
                              - clientCredentials
                              - tokenExchange
                              type: string
                            scopes:
                              description: The scopes to ask for.
                              items:
                                type: string
                              type: array
                            tokenUrl:
                              description: The token endpoint.
                              maxLength: 2048
                              type: string
                              x-kubernetes-validations:
                              - message: must be an http:// or https:// address with no user name or password in it
                                rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                          required:
                          - clientId
                          - clientSecretFrom
                          - tokenUrl
                          type: object
                        tokenFrom:
                          description: "A token to send as `Authorization: Bearer <token>`."
                          nullable: true
                          properties:
                            secretKeyRef:
                              description: The Secret, in this namespace, and its key.
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        url:
                          description: Its address.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// address with no user name or password in it
                            rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                      required:
                      - url
                      type: object
                    name:
                      description: Its name on receipts, in metrics and in the status.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters and digits, with dashes, dots or underscores between them
                        rule: self.matches('^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$')
                    prefix:
                      description: Text put before the name of each tool that has no alias.
                      nullable: true
                      type: string
                    protocol:
                      description: An era of MCP.
                      enum:
                      - legacy
                      - modern
                      nullable: true
                      type: string
                    rest:
                      description: A plain HTTP API.
                      nullable: true
                      properties:
                        baseUrl:
                          description: The address below which each tool's path lies.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// address with no user name or password in it
                            rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                        caFrom:
                          description: PEM certificates to trust beside the public roots.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: A ConfigMap in this namespace, and its key.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: A Secret in this namespace, and its key.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: "set exactly one of: secretKeyRef, configMapKeyRef"
                            rule: "(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1"
                        headers:
                          additionalProperties:
                            type: string
                          description: Headers for every request. Put credentials in `headersFrom`.
                          type: object
                        headersFrom:
                          additionalProperties:
                            description: A value that is kept in a Secret.
                            properties:
                              secretKeyRef:
                                description: The Secret, in this namespace, and its key.
                                properties:
                                  key:
                                    description: The key.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            required:
                            - secretKeyRef
                            type: object
                          description: >-
                            Headers whose whole values are kept in Secrets. A change takes effect at once,
                            and drops no call.
                          type: object
                        oauth:
                          description: How to obtain a token from an OAuth server.
                          nullable: true
                          properties:
                            audience:
                              description: The audience to ask for.
                              nullable: true
                              type: string
                            clientId:
                              description: The client's id.
                              type: string
                            clientSecretFrom:
                              description: The client's secret.
                              properties:
                                secretKeyRef:
                                  description: The Secret, in this namespace, and its key.
                                  properties:
                                    key:
                                      description: The key.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            flow:
                              default: clientCredentials
                              description: "`clientCredentials` for the gateway's own token, or `tokenExchange` for the caller's (RFC 8693)."
                              enum:
                              - clientCredentials
                              - tokenExchange
                              type: string
                            scopes:
                              description: The scopes to ask for.
                              items:
                                type: string
                              type: array
                            tokenUrl:
                              description: The token endpoint.
                              maxLength: 2048
                              type: string
                              x-kubernetes-validations:
                              - message: must be an http:// or https:// address with no user name or password in it
                                rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                          required:
                          - clientId
                          - clientSecretFrom
                          - tokenUrl
                          type: object
                        openapi:
                          description: Tools taken from an OpenAPI document.
                          nullable: true
                          properties:
                            documentFrom:
                              description: The document, as JSON or YAML.
                              properties:
                                configMapKeyRef:
                                  description: A ConfigMap in this namespace, and its key.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                secretKeyRef:
                                  description: A Secret in this namespace, and its key.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: "set exactly one of: secretKeyRef, configMapKeyRef"
                                rule: "(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1"
                            operations:
                              description: The `operationId`s that become tools.
                              items:
                                type: string
                              minItems: 1
                              type: array
                          required:
                          - documentFrom
                          - operations
                          type: object
                        tokenFrom:
                          description: "A token to send as `Authorization: Bearer <token>`."
                          nullable: true
                          properties:
                            secretKeyRef:
                              description: The Secret, in this namespace, and its key.
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        tools:
                          description: Tools described one by one.
                          items:
                            description: One route of an HTTP API, as a tool.
                            properties:
                              body:
                                default: json
                                description: Whether the other arguments are sent as a JSON body. Defaults to `json`.
                                enum:
                                - json
                                - none
                                type: string
                              description:
                                description: What the agent is told of the tool. Defaults to the method and path.
                                nullable: true
                                type: string
                              idempotencyHeader:
                                description: The header that carries a financial operation's idempotency key.
                                nullable: true
                                type: string
                              inputSchema:
                                description: The JSON Schema of the arguments. Agents see it; it is not enforced.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              method:
                                default: GET
                                description: The HTTP method. Defaults to GET.
                                enum:
                                - GET
                                - POST
                                - PUT
                                - PATCH
                                - DELETE
                                type: string
                              name:
                                description: The tool's name.
                                type: string
                              path:
                                description: >-
                                  The path below the base URL. Each `{name}` is filled from the argument of that
                                  name.
                                type: string
                              query:
                                description: >-
                                  The arguments that go in the query. Defaults to all for GET and DELETE, and to
                                  none otherwise.
                                items:
                                  type: string
                                nullable: true
                                type: array
                            required:
                            - name
                            - path
                            type: object
                          minItems: 1
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                      required:
                      - baseUrl
                      type: object
                      x-kubernetes-validations:
                      - message: describe the API in tools or in openapi
                        rule: has(self.tools) || has(self.openapi)
                    sessionIdle:
                      description: How long a caller's session or process lasts without a call. Defaults to `30m`.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length of time such as 90s, 1h30m or 30d
                        rule: >-
                          self != '' &&
                          self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                    sessions:
                      description: Whether callers share what an upstream remembers.
                      enum:
                      - perCaller
                      - shared
                      nullable: true
                      type: string
                    timeout:
                      description: How long a call may take. Each kind of upstream has its own default.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length of time such as 90s, 1h30m or 30d
                        rule: >-
                          self != '' &&
                          self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: "set exactly one of: mcp, rest, a2a, container"
                    rule: "(has(self.mcp) ? 1 : 0) + (has(self.rest) ? 1 : 0) + (has(self.a2a) ? 1 : 0) + (has(self.container) ? 1 : 0) == 1"
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            required:
            - cedar
            - log
            - upstreams
            type: object
            x-kubernetes-validations:
            - message: more than one replica needs store.postgres
              rule: "!has(self.replicas) || self.replicas <= 1 || (has(self.store) && has(self.store.postgres))"
            - message: "operations move money, so they need mode: enforce"
              rule: "!has(self.operations) || self.mode != 'observe'"
            - message: oidc needs publicUrl, the address under which clients reach the gateway
              rule: "!has(self.oidc) || has(self.publicUrl)"
          status:
            description: >-
              What the gateways enforce, and what they have noticed. It is `Ready` when every
              replica enforces this generation.
            nullable: true
            properties:
              audience:
                description: The audience of the token that a ServiceAccount calls with.
                nullable: true
                type: string
              changedTools:
                description: The pinned tools that are withheld.
                items:
                  description: A pinned tool whose definition is not the reviewed one.
                  properties:
                    difference:
                      description: What changed, or the new definition if the gateway never saw the pinned one.
                      nullable: true
                      type: string
                    found:
                      description: The digest of what the upstream offers now. Pin it to accept the change.
                      type: string
                    name:
                      description: The tool.
                      type: string
                    pinned:
                      description: The digest in `spec.pins`.
                      type: string
                  required:
                  - found
                  - name
                  - pinned
                  type: object
                type: array
              conditions:
                description: "`Ready` is true when this generation is in effect. Any other appears only while its cause lasts."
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
              enforcingReplicas:
                description: How many replicas enforce that revision.
                format: int32
                nullable: true
                type: integer
              grantNamespaces:
                description: The namespaces whose grants the gateways serve.
                items:
                  type: string
                type: array
              keys:
                description: The public keys that sign its receipts and its grants.
                items:
                  description: A public key that the operator holds the private half of, or once did.
                  properties:
                    id:
                      description: Its id, as signatures name it.
                      type: string
                    publicKey:
                      description: The key, as PEM.
                      type: string
                    role:
                      description: What the key signs.
                      enum:
                      - gateway
                      - principal
                      - log
                      - witness
                      type: string
                    since:
                      description: When it was made known.
                      type: string
                    state:
                      description: Where it is in its life.
                      enum:
                      - Next
                      - Active
                      - Retired
                      type: string
                    until:
                      description: When it was retired.
                      nullable: true
                      type: string
                  required:
                  - id
                  - publicKey
                  - role
                  - since
                  - state
                  type: object
                type: array
              log:
                description: The log that the gateways append to.
                nullable: true
                properties:
                  logId:
                    description: The id that its heads name.
                    nullable: true
                    type: string
                  pinnedKeys:
                    description: The ids of the keys that every replica has pinned.
                    items:
                      type: string
                    type: array
                  url:
                    description: Its address, with the tenant's path.
                    type: string
                required:
                - url
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              policyDigest:
                description: The digest of the Cedar text in force, as receipts show it.
                nullable: true
                type: string
              reason:
                description: Why it was suspended. It goes into the signed statement in the log.
                maxLength: 1024
                nullable: true
                type: string
              revision:
                description: Names what was last published to the gateways.
                nullable: true
                type: string
              suspended:
                description: Set this to stop every call through the gateway, and clear it to go on.
                nullable: true
                type: boolean
              tools:
                description: How many tools the upstreams offer.
                format: int64
                minimum: 0
                nullable: true
                type: integer
                maximum: 4294967295
              upstreams:
                description: The state of each upstream.
                items:
                  description: The state of an upstream.
                  properties:
                    name:
                      description: Its name.
                      type: string
                    problem:
                      description: Why it does not answer, if it does not.
                      nullable: true
                      type: string
                    tools:
                      description: How many tools it offers.
                      format: int64
                      minimum: 0
                      type: integer
                      maximum: 4294967295
                  required:
                  - name
                  - tools
                  type: object
                type: array
              url:
                description: The gateway's MCP address inside the cluster.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: CustodyPolicy
        type: object
        x-kubernetes-validations:
        - message: >-
            the name must start with a letter and be at most 40 lower-case letters, digits
            and dashes
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
