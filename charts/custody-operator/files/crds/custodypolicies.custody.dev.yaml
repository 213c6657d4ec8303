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
                  Accept a signed grant that names no holder from callers on the network. Anybody
                  who has seen one of its receipts can then use that grant.
                type: boolean
              allowedOrigins:
                description: >-
                  The origins of the web pages that may use the gateway from a browser, such as
                  `https://app.example.com`. The entry `*` allows every page that has a token.
                items:
                  type: string
                nullable: true
                type: array
              approvals:
                description: The calls that a person must approve, and who may approve them.
                nullable: true
                properties:
                  maxLifetime:
                    description: The longest time for which an approval may be valid. Defaults to `1h`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time such as 90s, 1h30m or 30d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                  tools:
                    description: The rules that say which calls need an approval.
                    items:
                      description: A rule that requires an approval for the calls of a tool.
                      properties:
                        fields:
                          description: >-
                            The names of the arguments that hold the amount, the currency and the
                            beneficiary, if they are not the usual ones.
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
                          description: How many approvers must sign, 1 or 2. Defaults to 1.
                          format: int64
                          maximum: 255
                          minimum: 0
                          nullable: true
                          type: integer
                        tool:
                          description: >-
                            The tool's name, or a pattern such as `write_*`. Every rule that matches a tool
                            applies to it. The pattern `"*"` covers the tools that no other rule matches.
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
                      How long a call waits for its approval before the agent is told that it is
                      pending. Defaults to `20s`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time such as 90s, 1h30m or 30d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                  webhookFrom:
                    description: The URL of a Slack-compatible webhook that is notified of each request.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: Selects a key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The name of the Secret or ConfigMap.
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
                description: A bucket to which the store is copied for long-term retention.
                nullable: true
                properties:
                  bucket:
                    description: The bucket and prefix. Give each policy its own prefix.
                    properties:
                      accessKeyIdFrom:
                        description: The access key's id. Without one, the pod's own identity is used.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: Selects a key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: The name of the Secret or ConfigMap.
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
                        description: The URL of the S3 server, if it is not AWS.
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
                            description: Selects a key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: The name of the Secret or ConfigMap.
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
                      How many days the store keeps a call, such as `90d`. A call is pruned only
                      after it has been read back from the archive. If unset, nothing is pruned.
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
                  every matching rule shows. The pattern `"*"` covers the tools that no other rule
                  matches.
                nullable: true
                type: object
              captureKeyFrom:
                description: >-
                  The key for the capture mode `encrypted`, as 32 bytes in hex or base64. Keep
                  old keys, because a receipt can be opened only with the key that encrypted it.
                nullable: true
                properties:
                  secretKeyRef:
                    description: Selects a key of a Secret in this namespace.
                    properties:
                      key:
                        description: The key in its data.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The name of the Secret or ConfigMap.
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
                  The Cedar rules. If an edit does not compile or fails its tests, the last valid
                  rules stay in force.
                properties:
                  candidate:
                    description: >-
                      A second policy that is evaluated but not enforced. A receipt records its
                      decision if that differs from the enforced one.
                    nullable: true
                    properties:
                      configMapRef:
                        description: The ConfigMap that holds the text.
                        nullable: true
                        properties:
                          key:
                            description: >-
                              The key in the ConfigMap. It may be left out if the ConfigMap has only one key,
                              or exactly one that ends in `.cedar` (`.yaml` for tests).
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
                        description: The text, written in this resource.
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: "set exactly one of: inline, configMapRef"
                      rule: "(has(self.inline) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) == 1"
                  configMapRef:
                    description: The ConfigMap that holds the policy's text.
                    nullable: true
                    properties:
                      key:
                        description: >-
                          The key in the ConfigMap. It may be left out if the ConfigMap has only one key,
                          or exactly one that ends in `.cedar` (`.yaml` for tests).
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
                    description: >-
                      Test cases in the format of `custody policy test`. An edit must pass them
                      before it is enforced.
                    nullable: true
                    properties:
                      configMapRef:
                        description: The ConfigMap that holds the text.
                        nullable: true
                        properties:
                          key:
                            description: >-
                              The key in the ConfigMap. It may be left out if the ConfigMap has only one key,
                              or exactly one that ends in `.cedar` (`.yaml` for tests).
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
                        description: The text, written in this resource.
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
                description: Lookups that the gateway makes before the rules decide on a call.
                items:
                  description: >-
                    A lookup that the gateway makes before the rules decide. Rules see the result
                    as `context.facts.<name>`.
                  properties:
                    args:
                      additionalProperties:
                        type: string
                      default: {}
                      description: >-
                        The arguments of the lookup. `$args.<key>` copies an argument of the agent's
                        call, and any other text is a constant.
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
                description: >-
                  The AgentGrants from other namespaces that the gateway serves. A grant must
                  satisfy all fields of one entry.
                items:
                  description: The limits on the grants that other namespaces may create.
                  properties:
                    maxTtl:
                      description: >-
                        The longest `ttl` that their grants may have. If this is set, `renew` is not
                        allowed, because it would make a grant last indefinitely.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length of time such as 90s, 1h30m or 30d
                        rule: >-
                          self != '' &&
                          self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                    namespaces:
                      description: The namespaces that this entry applies to. `"*"` means all namespaces.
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
                      description: The tools that their grants may name. `"*"` means all tools.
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
              hideDeniedTools:
                description: >-
                  Leave a tool out of a caller's list if no rule could permit that caller any
                  call of it.
                type: boolean
              history:
                description: What the rules remember of each caller's earlier calls.
                nullable: true
                properties:
                  counters:
                    additionalProperties:
                      description: A count of the recent calls of some tools.
                      properties:
                        sum:
                          description: >-
                            The argument to add up, such as `amount` or `payment.amount`. The call that is
                            being decided then counts too. Without this, the counter is the number of earlier
                            calls.
                          nullable: true
                          type: string
                        tools:
                          description: The tools whose calls count, by name or by a pattern such as `write_*`.
                          items:
                            type: string
                          type: array
                        window:
                          description: How long a call counts.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a length of time such as 90s, 1h30m or 30d
                            rule: >-
                              self != '' &&
                              self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                      required:
                      - tools
                      - window
                      type: object
                    description: >-
                      The counts of recent calls, by name. Rules read each as
                      `context.history.counters.<name>`.
                    maxProperties: 32
                    type: object
                  labels:
                    additionalProperties:
                      description: A mark that the calls of some tools leave.
                      properties:
                        for:
                          description: How long the label stays after the last such call. Defaults to `30d`.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a length of time such as 90s, 1h30m or 30d
                            rule: >-
                              self != '' &&
                              self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                        tools:
                          description: >-
                            The tools whose calls set the label, by name or by a pattern such as
                            `mail_read*`.
                          items:
                            type: string
                          type: array
                      required:
                      - tools
                      type: object
                    description: >-
                      The marks that calls leave, by name. Rules read them as
                      `context.history.labels`.
                    maxProperties: 32
                    type: object
                  scope:
                    description: Whose history a call belongs to.
                    enum:
                    - caller
                    - session
                    nullable: true
                    type: string
                  values:
                    additionalProperties:
                      description: Values that are remembered from the results of some tools.
                      properties:
                        for:
                          description: How long a value stays after a result has last given it. Defaults to `30d`.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a length of time such as 90s, 1h30m or 30d
                            rule: >-
                              self != '' &&
                              self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                        path:
                          description: >-
                            Where a result has the values, such as `contacts[].email`. `[]` stands for each
                            item of a list, and `*` for each member of an object. An empty path is the whole
                            result.
                          type: string
                        tools:
                          description: The tools whose results are trusted to give the values, by name or by a pattern.
                          items:
                            type: string
                          type: array
                      required:
                      - path
                      - tools
                      type: object
                    description: >-
                      The sets of values that are taken from results, by name. Rules read each as
                      `context.history.values.<name>`.
                    maxProperties: 32
                    type: object
                type: object
              keyFrom:
                description: >-
                  The Ed25519 private key, as PEM, that signs receipts. A key is generated if
                  this is unset.
                nullable: true
                properties:
                  secretKeyRef:
                    description: Selects a key of a Secret in this namespace.
                    properties:
                      key:
                        description: The key in its data.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The name of the Secret or ConfigMap.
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
                description: The limits on the size of messages and on memory.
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
                    description: The largest response from an upstream, in bytes. Defaults to 16 MiB.
                    format: int64
                    minimum: 0
                    type: integer
                    maximum: 4294967295
                type: object
              log:
                description: The log that receives the hash of each receipt.
                properties:
                  caFrom:
                    description: PEM certificates to trust in addition to the public roots.
                    nullable: true
                    properties:
                      configMapKeyRef:
                        description: Selects a key of a ConfigMap in this namespace.
                        nullable: true
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The name of the Secret or ConfigMap.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      secretKeyRef:
                        description: Selects a key of a Secret in this namespace.
                        nullable: true
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The name of the Secret or ConfigMap.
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
                    description: >-
                      The public keys of the log at `url`, as PEM. A tree head that none of them
                      signed is rejected.
                    items:
                      type: string
                    minItems: 1
                    type: array
                  logId:
                    description: The log id that the tree heads must contain.
                    nullable: true
                    type: string
                  ref:
                    description: >-
                      The CustodyLog to use. A log in another namespace must list this namespace in
                      `allowedNamespaces`.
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
                    description: The token with which the gateway appends to the log.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: Selects a key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The name of the Secret or ConfigMap.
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
                    description: The URL of a log that runs elsewhere, including the tenant's path.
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
                  How long a gateway keeps serving while it cannot reach the API server. Defaults
                  to `60s`, and must be at least `5s`.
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
                description: "`enforce` blocks the calls that the rules deny. `observe` records the decision and forwards the call anyway."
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
                      Create a NetworkPolicy that allows connections only from the listed namespaces,
                      this namespace, and those of the operator and Prometheus. If unset, anybody may
                      connect. Requests are authenticated in both cases.
                    items:
                      type: string
                    nullable: true
                    type: array
                  httpRoute:
                    description: Create a Gateway API HTTPRoute for the Service.
                    nullable: true
                    properties:
                      hostnames:
                        description: The host names. Defaults to the host name of the Gateway's listener.
                        items:
                          type: string
                        type: array
                      parentRefs:
                        description: The Gateways to attach to.
                        items:
                          description: A Gateway of the Gateway API.
                          properties:
                            name:
                              description: The Gateway's name.
                              type: string
                            namespace:
                              description: The Gateway's namespace. Defaults to this resource's namespace.
                              nullable: true
                              type: string
                            sectionName:
                              description: The name of one of the Gateway's listeners. Defaults to all listeners.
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
                    description: Create an Ingress for the Service.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the ingress controller or cert-manager.
                        type: object
                      className:
                        description: The name of the IngressClass. Defaults to the cluster's default class.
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
                        description: The name of the object.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                type: object
              oidc:
                description: The OpenID Connect provider that identifies the `subjects` of grants.
                nullable: true
                properties:
                  audience:
                    description: >-
                      The audience that tokens must name. Defaults to `publicUrl`, with or without
                      `/mcp`.
                    nullable: true
                    type: string
                  ca:
                    description: PEM certificates to trust for the provider, in addition to the public roots.
                    nullable: true
                    type: string
                  groupsClaim:
                    description: The claim that lists the user's groups. Defaults to `groups`.
                    nullable: true
                    type: string
                  issuer:
                    description: The issuer's URL. Its discovery document must be served under this URL.
                    type: string
                  scopes:
                    description: >-
                      The OAuth scopes that clients should request, if the provider issues those
                      claims only with them.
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
                description: The calls that move money, and the budgets that they draw on.
                nullable: true
                properties:
                  budgets:
                    description: The budgets that the tools draw on.
                    items:
                      description: An amount that all agents together may spend in one UTC day.
                      properties:
                        currency:
                          description: >-
                            The budget's currency, as three letters such as `USD`. Upper and lower case are
                            the same.
                          type: string
                        id:
                          description: The budget's name, of at most 128 characters.
                          type: string
                        limit:
                          description: The daily amount, in minor units such as cents.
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
                      How many seconds the gateway waits before it asks the provider about an
                      operation whose outcome is unknown. Defaults to 60. With 0, only `custody reconcile`
                      asks.
                    format: int64
                    minimum: 0
                    nullable: true
                    type: integer
                    maximum: 4294967295
                  stuckAfterSeconds:
                    description: >-
                      How many seconds an operation's outcome may stay unknown before it is reported
                      as stuck. Defaults to 3600.
                    format: int64
                    minimum: 0
                    nullable: true
                    type: integer
                    maximum: 4294967295
                  tools:
                    description: The tools that move money. Their calls are always logged before they run.
                    items:
                      description: A tool that moves money.
                      properties:
                        amountField:
                          description: The argument with the amount in minor units. Defaults to `amount`.
                          nullable: true
                          type: string
                        budget:
                          description: The id of the budget that the tool draws on.
                          type: string
                        currencyField:
                          description: >-
                            The argument with the currency, or a value of a fact such as
                            `$facts.charge.currency`. Defaults to `currency`.
                          nullable: true
                          type: string
                        idFrom:
                          description: >-
                            The argument from which the operation's id is derived, written as
                            `$args.<key>`. Use it for agents that cannot send an id.
                          nullable: true
                          type: string
                        idempotencyHeader:
                          description: >-
                            The header that carries the idempotency key to a REST upstream. Defaults to
                            `Idempotency-Key`.
                          nullable: true
                          type: string
                        reconcile:
                          description: How to ask the provider for the outcome of an operation.
                          properties:
                            args:
                              additionalProperties:
                                type: string
                              default: {}
                              description: >-
                                The arguments of the lookup. `$operation.idempotencyKey` stands for the
                                operation's key, `$args.<key>` for an argument of its call, and `$result.<path>` for a
                                value in that call's answer.
                              type: object
                            confirmed:
                              description: The statuses that mean that the money moved.
                              items:
                                type: string
                              type: array
                            failed:
                              description: The final statuses that mean that the money did not move.
                              items:
                                type: string
                              type: array
                            identityPath:
                              description: >-
                                The dotted path of the idempotency key in the record. Defaults to
                                `idempotencyKey`.
                              nullable: true
                              type: string
                            list:
                              description: >-
                                Set this if the tool answers with a list of records. The gateway then searches
                                the list for the record that has the operation's key.
                              nullable: true
                              properties:
                                nextPage:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    The arguments that ask for the next page. `$last.<path>` stands for a value of
                                    this page's last record, and `$page.<path>` for a value of the whole answer.
                                    Without them, one page is searched.
                                  type: object
                                path:
                                  description: >-
                                    The dotted path of the records in the answer. Leave it out if the answer is the
                                    list itself.
                                  nullable: true
                                  type: string
                              type: object
                            pending:
                              description: The statuses that mean that the provider has not finished yet.
                              items:
                                type: string
                              type: array
                            statusPath:
                              description: The dotted path of the provider's status in the record.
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
                description: The OpenTelemetry collector that receives one span for each receipt.
                nullable: true
                properties:
                  headersFrom:
                    additionalProperties:
                      description: A value that is kept in a Secret.
                      properties:
                        secretKeyRef:
                          description: Selects a key of a Secret in this namespace.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The name of the Secret or ConfigMap.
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
                    description: Headers to send with each request, such as an API key.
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
                    description: The `service.name` of the spans. Defaults to `agent-custody`.
                    nullable: true
                    type: string
                  url:
                    description: The collector's URL, without `/v1/traces`.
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
                description: >-
                  The digests of reviewed tool definitions, from `custody tools list`, by tool
                  name. The gateway withholds a tool whose definition differs. A pattern pins all
                  matching tools together.
                type: object
              pod:
                description: Customizes the gateway's pods.
                nullable: true
                properties:
                  affinity:
                    description: Affinity, as in a Pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: Additional annotations for the pods.
                    type: object
                  env:
                    description: Additional environment variables, such as `HTTPS_PROXY` or `OTEL_*`.
                    items:
                      description: An environment variable.
                      properties:
                        name:
                          description: The variable's name.
                          type: string
                        value:
                          description: The variable's value.
                          nullable: true
                          type: string
                        valueFrom:
                          description: >-
                            The Secret or ConfigMap that holds the value. When the value changes, the pods
                            are replaced.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap in this namespace.
                              nullable: true
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: Selects a key of a Secret in this namespace.
                              nullable: true
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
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
                    description: The Secrets with which images are pulled.
                    items:
                      description: An object in this namespace.
                      properties:
                        name:
                          description: The name of the object.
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
                    description: Additional labels for the pods.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the node must have.
                    type: object
                  priorityClassName:
                    description: The name of the pods' PriorityClass.
                    nullable: true
                    type: string
                  resources:
                    description: >-
                      Resource requests and limits, as in a container. Defaults to small requests and
                      no limits. A gateway has a memory request and limit of 512Mi unless this field
                      sets an amount of memory.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  securityContext:
                    description: >-
                      Fields of the Pod's security context, such as `runAsUser` or `fsGroup`. They
                      override the defaults.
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
                  The tools whose calls are logged before they run. Each entry is a name, or a
                  pattern such as `write_*`.
                items:
                  type: string
                type: array
              principalKeyFrom:
                description: >-
                  The Ed25519 private key, as PEM, that signs grants. A key is generated if this
                  is unset.
                nullable: true
                properties:
                  secretKeyRef:
                    description: Selects a key of a Secret in this namespace.
                    properties:
                      key:
                        description: The key in its data.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: The name of the Secret or ConfigMap.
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
                description: The URL at which clients outside the cluster reach the gateway, without `/mcp`.
                maxLength: 2048
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be an http:// or https:// address with no user name or password in it
                  rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
              redact:
                description: What is removed from all that upstreams tell agents.
                nullable: true
                properties:
                  cards:
                    description: Remove the numbers of payment cards.
                    type: boolean
                  patterns:
                    additionalProperties:
                      type: string
                    description: >-
                      Remove what these regular expressions match. Receipts count the matches of each
                      under its name.
                    maxProperties: 32
                    type: object
                  secrets:
                    description: Remove credentials of well-known forms, such as private keys and API tokens.
                    type: boolean
                type: object
              replicas:
                description: >-
                  The number of gateway pods. Leave it unset to run one, or to let an autoscaler
                  decide.
                format: int32
                minimum: 0
                nullable: true
                type: integer
              splunk:
                description: The Splunk HTTP Event Collector that receives one event for each receipt.
                nullable: true
                properties:
                  host:
                    description: The host of the events.
                    nullable: true
                    type: string
                  index:
                    description: The index of the events. Defaults to the token's index.
                    nullable: true
                    type: string
                  source:
                    description: The source of the events. Defaults to `agent-custody`.
                    nullable: true
                    type: string
                  sourcetype:
                    description: The source type of the events. Defaults to `agent-custody:receipt`.
                    nullable: true
                    type: string
                  tokenFrom:
                    description: The collector's token.
                    properties:
                      secretKeyRef:
                        description: Selects a key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The name of the Secret or ConfigMap.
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
                    description: The collector's URL, without `/services/collector/event`.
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
                    description: Keep the data in Postgres, which allows any number of replicas.
                    nullable: true
                    properties:
                      urlFrom:
                        description: >-
                          The database's `postgres://` URL. CloudNativePG keeps it under the key `uri` of
                          its `-app` Secret.
                        properties:
                          secretKeyRef:
                            description: Selects a key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: The name of the Secret or ConfigMap.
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
                    description: Keep the data on a volume, which allows one replica. This is the default.
                    nullable: true
                    properties:
                      size:
                        description: >-
                          The size of the volume. Defaults to `10Gi`. It can grow if the StorageClass
                          allows that.
                        maxLength: 32
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a size such as 10Gi
                          rule: isQuantity(self)
                      storageClassName:
                        description: The StorageClass of a new claim. Defaults to the cluster's default class.
                        nullable: true
                        type: string
                    type: object
                type: object
                x-kubernetes-validations:
                - message: "set at most one of: volume, postgres"
                  rule: "(has(self.volume) ? 1 : 0) + (has(self.postgres) ? 1 : 0) <= 1"
              strict:
                description: Log every call before it runs, and answer only after its receipt is in the log.
                type: boolean
              timeZone:
                description: >-
                  The time zone of `context.time.hour` and `context.time.weekday`, such as
                  `Europe/Berlin`. Defaults to `UTC`.
                nullable: true
                type: string
              toolNames:
                description: The names under which tools are listed to agents.
                enum:
                - original
                - portable
                nullable: true
                type: string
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
                          description: PEM certificates to trust in addition to the public roots.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap in this namespace.
                              nullable: true
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: Selects a key of a Secret in this namespace.
                              nullable: true
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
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
                          description: Headers to send with every request. Put credentials in `headersFrom`.
                          type: object
                        headersFrom:
                          additionalProperties:
                            description: A value that is kept in a Secret.
                            properties:
                              secretKeyRef:
                                description: Selects a key of a Secret in this namespace.
                                properties:
                                  key:
                                    description: The key in its data.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The name of the Secret or ConfigMap.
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
                            Headers whose whole values are kept in Secrets. A change to a Secret takes
                            effect at once, and interrupts no call.
                          type: object
                        oauth:
                          description: How to obtain a token from an OAuth server.
                          nullable: true
                          properties:
                            audience:
                              description: The audience to request.
                              nullable: true
                              type: string
                            clientId:
                              description: The client's id.
                              type: string
                            clientSecretFrom:
                              description: The client's secret.
                              properties:
                                secretKeyRef:
                                  description: Selects a key of a Secret in this namespace.
                                  properties:
                                    key:
                                      description: The key in its data.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The name of the Secret or ConfigMap.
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
                              description: "`clientCredentials` obtains a token for the gateway itself. `tokenExchange` exchanges the caller's token for one (RFC 8693)."
                              enum:
                              - clientCredentials
                              - tokenExchange
                              type: string
                            scopes:
                              description: The scopes to request.
                              items:
                                type: string
                              type: array
                            tokenUrl:
                              description: The URL of the token endpoint.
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
                          description: >-
                            The agent's tools are named `<prefix>.send` and `<prefix>.card`. Defaults to
                            `a2a`.
                          nullable: true
                          type: string
                        tokenFrom:
                          description: "A token to send as `Authorization: Bearer <token>`."
                          nullable: true
                          properties:
                            secretKeyRef:
                              description: Selects a key of a Secret in this namespace.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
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
                          description: The URL of the agent or of its card.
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
                      description: >-
                        Renames tools. Each key is the upstream's name for a tool, and its value is the
                        name that agents, grants and rules use.
                      type: object
                    container:
                      description: A stdio MCP server, which the operator runs in a pod of its own.
                      nullable: true
                      properties:
                        args:
                          description: Additional arguments for the program.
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
                          description: Block all outgoing connections from the pod.
                          type: boolean
                        env:
                          description: The program's environment variables. Only this pod receives their values.
                          items:
                            description: An environment variable.
                            properties:
                              name:
                                description: The variable's name.
                                type: string
                              value:
                                description: The variable's value.
                                nullable: true
                                type: string
                              valueFrom:
                                description: >-
                                  The Secret or ConfigMap that holds the value. When the value changes, the pods
                                  are replaced.
                                nullable: true
                                properties:
                                  configMapKeyRef:
                                    description: Selects a key of a ConfigMap in this namespace.
                                    nullable: true
                                    properties:
                                      key:
                                        description: The key in its data.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: The name of the Secret or ConfigMap.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - key
                                    - name
                                    type: object
                                  secretKeyRef:
                                    description: Selects a key of a Secret in this namespace.
                                    nullable: true
                                    properties:
                                      key:
                                        description: The key in its data.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: The name of the Secret or ConfigMap.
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
                            The container image. It needs no shell, but must be able to run as any user
                            with only `/tmp` writable.
                          minLength: 1
                          type: string
                        pod:
                          description: Customizes the upstream's pod.
                          nullable: true
                          properties:
                            affinity:
                              description: Affinity, as in a Pod.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            annotations:
                              additionalProperties:
                                type: string
                              description: Additional annotations for the pods.
                              type: object
                            env:
                              description: Additional environment variables, such as `HTTPS_PROXY` or `OTEL_*`.
                              items:
                                description: An environment variable.
                                properties:
                                  name:
                                    description: The variable's name.
                                    type: string
                                  value:
                                    description: The variable's value.
                                    nullable: true
                                    type: string
                                  valueFrom:
                                    description: >-
                                      The Secret or ConfigMap that holds the value. When the value changes, the pods
                                      are replaced.
                                    nullable: true
                                    properties:
                                      configMapKeyRef:
                                        description: Selects a key of a ConfigMap in this namespace.
                                        nullable: true
                                        properties:
                                          key:
                                            description: The key in its data.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                          name:
                                            description: The name of the Secret or ConfigMap.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                        required:
                                        - key
                                        - name
                                        type: object
                                      secretKeyRef:
                                        description: Selects a key of a Secret in this namespace.
                                        nullable: true
                                        properties:
                                          key:
                                            description: The key in its data.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                          name:
                                            description: The name of the Secret or ConfigMap.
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
                              description: The Secrets with which images are pulled.
                              items:
                                description: An object in this namespace.
                                properties:
                                  name:
                                    description: The name of the object.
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
                              description: Additional labels for the pods.
                              type: object
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: Labels that the node must have.
                              type: object
                            priorityClassName:
                              description: The name of the pods' PriorityClass.
                              nullable: true
                              type: string
                            resources:
                              description: >-
                                Resource requests and limits, as in a container. Defaults to small requests and
                                no limits. A gateway has a memory request and limit of 512Mi unless this field
                                sets an amount of memory.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            securityContext:
                              description: >-
                                Fields of the Pod's security context, such as `runAsUser` or `fsGroup`. They
                                override the defaults.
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
                        sessions, or to one process for each 128 MiB of the pod's memory limit, with at least 4
                        and at most 32.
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
                          description: PEM certificates to trust in addition to the public roots.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap in this namespace.
                              nullable: true
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: Selects a key of a Secret in this namespace.
                              nullable: true
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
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
                          description: Headers to send with every request. Put credentials in `headersFrom`.
                          type: object
                        headersFrom:
                          additionalProperties:
                            description: A value that is kept in a Secret.
                            properties:
                              secretKeyRef:
                                description: Selects a key of a Secret in this namespace.
                                properties:
                                  key:
                                    description: The key in its data.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The name of the Secret or ConfigMap.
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
                            Headers whose whole values are kept in Secrets. A change to a Secret takes
                            effect at once, and interrupts no call.
                          type: object
                        oauth:
                          description: How to obtain a token from an OAuth server.
                          nullable: true
                          properties:
                            audience:
                              description: The audience to request.
                              nullable: true
                              type: string
                            clientId:
                              description: The client's id.
                              type: string
                            clientSecretFrom:
                              description: The client's secret.
                              properties:
                                secretKeyRef:
                                  description: Selects a key of a Secret in this namespace.
                                  properties:
                                    key:
                                      description: The key in its data.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The name of the Secret or ConfigMap.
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
                              description: "`clientCredentials` obtains a token for the gateway itself. `tokenExchange` exchanges the caller's token for one (RFC 8693)."
                              enum:
                              - clientCredentials
                              - tokenExchange
                              type: string
                            scopes:
                              description: The scopes to request.
                              items:
                                type: string
                              type: array
                            tokenUrl:
                              description: The URL of the token endpoint.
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
                              description: Selects a key of a Secret in this namespace.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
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
                          description: The URL of the server's MCP endpoint.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// address with no user name or password in it
                            rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                      required:
                      - url
                      type: object
                    name:
                      description: The upstream's name in receipts, metrics and the status.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters and digits, with dashes, dots or underscores between them
                        rule: self.matches('^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$')
                    prefix:
                      description: A prefix for the name of each tool that has no alias.
                      nullable: true
                      type: string
                    protocol:
                      description: A family of MCP revisions.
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
                          description: The URL to which each tool's path is appended.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// address with no user name or password in it
                            rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                        caFrom:
                          description: PEM certificates to trust in addition to the public roots.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap in this namespace.
                              nullable: true
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: Selects a key of a Secret in this namespace.
                              nullable: true
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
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
                          description: Headers to send with every request. Put credentials in `headersFrom`.
                          type: object
                        headersFrom:
                          additionalProperties:
                            description: A value that is kept in a Secret.
                            properties:
                              secretKeyRef:
                                description: Selects a key of a Secret in this namespace.
                                properties:
                                  key:
                                    description: The key in its data.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The name of the Secret or ConfigMap.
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
                            Headers whose whole values are kept in Secrets. A change to a Secret takes
                            effect at once, and interrupts no call.
                          type: object
                        oauth:
                          description: How to obtain a token from an OAuth server.
                          nullable: true
                          properties:
                            audience:
                              description: The audience to request.
                              nullable: true
                              type: string
                            clientId:
                              description: The client's id.
                              type: string
                            clientSecretFrom:
                              description: The client's secret.
                              properties:
                                secretKeyRef:
                                  description: Selects a key of a Secret in this namespace.
                                  properties:
                                    key:
                                      description: The key in its data.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The name of the Secret or ConfigMap.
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
                              description: "`clientCredentials` obtains a token for the gateway itself. `tokenExchange` exchanges the caller's token for one (RFC 8693)."
                              enum:
                              - clientCredentials
                              - tokenExchange
                              type: string
                            scopes:
                              description: The scopes to request.
                              items:
                                type: string
                              type: array
                            tokenUrl:
                              description: The URL of the token endpoint.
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
                          description: Tools that are taken from an OpenAPI document.
                          nullable: true
                          properties:
                            documentFrom:
                              description: >-
                                The OpenAPI document, as JSON or YAML. `custody openapi trim` makes a large one
                                fit.
                              nullable: true
                              properties:
                                configMapKeyRef:
                                  description: Selects a key of a ConfigMap in this namespace.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key in its data.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The name of the Secret or ConfigMap.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                secretKeyRef:
                                  description: Selects a key of a Secret in this namespace.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key in its data.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The name of the Secret or ConfigMap.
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
                            fixedArgs:
                              additionalProperties:
                                description: Arguments by name, each with a template of its value.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              description: >-
                                Arguments that the gateway sets, as a declared tool's `fixedArgs` does. Each
                                key is written like an entry of `operations`. A matching operation gets those of
                                the arguments that it has.
                              type: object
                            operations:
                              description: >-
                                The operations that become tools. Each entry is an `operationId`, or a method
                                and a path such as `GET /pets`. In both, `*` stands for any text.
                              items:
                                type: string
                              minItems: 1
                              type: array
                            sha256:
                              description: >-
                                The SHA-256 digest of the document at `url`, in hex. The gateway refuses any
                                other document.
                              nullable: true
                              type: string
                            tags:
                              description: >-
                                Every operation that has one of these tags becomes a tool. `*` stands for any
                                text.
                              items:
                                type: string
                              minItems: 1
                              type: array
                            url:
                              description: >-
                                The URL from which the gateway downloads the document. It gets the upstream's
                                credentials only if it has the origin of `baseUrl`.
                              maxLength: 2048
                              nullable: true
                              type: string
                              x-kubernetes-validations:
                              - message: must be an http:// or https:// address with no user name or password in it
                                rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                          type: object
                          x-kubernetes-validations:
                          - message: "set exactly one of: documentFrom, url"
                            rule: "(has(self.documentFrom) ? 1 : 0) + (has(self.url) ? 1 : 0) == 1"
                          - message: >-
                              give url and sha256 together; `curl -L URL | sha256sum` prints the document's
                              digest
                            rule: has(self.url) == has(self.sha256)
                          - message: choose operations in operations or tags; the pattern "*" chooses all
                            rule: has(self.operations) || has(self.tags)
                        tokenFrom:
                          description: "A token to send as `Authorization: Bearer <token>`."
                          nullable: true
                          properties:
                            secretKeyRef:
                              description: Selects a key of a Secret in this namespace.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The name of the Secret or ConfigMap.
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
                          description: Tools that are described one by one.
                          items:
                            description: One route of an HTTP API, as a tool.
                            properties:
                              body:
                                default: json
                                description: "`json` sends the remaining arguments as a JSON body, and `none` sends no body. `form` sends them as a URL-encoded form, and writes nested values as `a[b][0]=c`, also in the query. Defaults to `json`."
                                enum:
                                - json
                                - form
                                - none
                                type: string
                              description:
                                description: The description that agents see. Defaults to the method and path.
                                nullable: true
                                type: string
                              fixedArgs:
                                description: >-
                                  Arguments that the gateway adds to each call before the rules see it. An agent
                                  cannot change them. A string may be `$args.<key>`, `$grant.agent`,
                                  `$grant.principal` or `$operation.idempotencyKey`.
                                nullable: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              form:
                                description: "With `body: form`, the only arguments that are sent in the form. Defaults to all that remain."
                                items:
                                  type: string
                                nullable: true
                                type: array
                              idempotencyHeader:
                                description: The header that carries a financial operation's idempotency key.
                                nullable: true
                                type: string
                              inputSchema:
                                description: >-
                                  The JSON Schema of the arguments. Agents see it, but the gateway does not
                                  enforce it.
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
                                  The arguments that are sent in the query string. Defaults to all for GET and
                                  DELETE, and to none for other methods.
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
                    roots:
                      description: >-
                        Whether an MCP server is told the roots of each client. They often decide which
                        files it opens. By default only those of a client on the gateway's own machine
                        are passed on, and only within the directories that the server's arguments name,
                        if they name any.
                      nullable: true
                      type: boolean
                    sessionIdle:
                      description: >-
                        How long a caller's session or process is kept without a call. Defaults to
                        `30m`.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length of time such as 90s, 1h30m or 30d
                        rule: >-
                          self != '' &&
                          self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                    sessions:
                      description: Whether callers share an upstream's state.
                      enum:
                      - perCaller
                      - shared
                      nullable: true
                      type: string
                    startWait:
                      description: >-
                        How long the gateway waits for the upstream's tools before it serves without
                        them. Defaults to `10s`. If it remembers them from an earlier start, it waits for
                        at most `2s`.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length of time such as 90s, 1h30m or 30d
                        rule: >-
                          self != '' &&
                          self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                    timeout:
                      description: >-
                        How long a call may take. Defaults to `10m` for MCP, `30s` for REST and `2m`
                        for A2A.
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
              What the gateways enforce and report. The policy is `Ready` when every replica
              enforces this generation.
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
                      description: The tool's name.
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
                description: The public keys that sign the policy's receipts and grants.
                items:
                  description: A public key whose private key the operator holds or once held.
                  properties:
                    id:
                      description: The key's id, which signatures refer to.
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
                      description: When the key was first published.
                      type: string
                    state:
                      description: >-
                        Whether the key is about to sign (`Next`), signs (`Active`), or only verifies
                        (`Retired`).
                      enum:
                      - Next
                      - Active
                      - Retired
                      type: string
                    until:
                      description: When the key was retired.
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
                    description: The log id that the tree heads contain.
                    nullable: true
                    type: string
                  pinnedKeys:
                    description: The ids of the keys that every replica has pinned.
                    items:
                      type: string
                    type: array
                  url:
                    description: The log's URL, including the tenant's path.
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
                description: >-
                  Why the policy was suspended. The reason is included in the signed statement in
                  the log.
                maxLength: 1024
                nullable: true
                type: string
              revision:
                description: >-
                  A hash that identifies the configuration that was last published to the
                  gateways.
                nullable: true
                type: string
              suspended:
                description: >-
                  Set this to true to suspend every call through the gateway, and clear it to
                  resume.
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
                      description: The upstream's name.
                      type: string
                    problem:
                      description: Why the upstream is down, if it is.
                      nullable: true
                      type: string
                    tools:
                      description: How many tools the upstream offers.
                      format: int64
                      minimum: 0
                      type: integer
                      maximum: 4294967295
                    warnings:
                      description: >-
                        The OpenAPI operations that the upstream skips or cannot serve as it is set up,
                        with the remedy.
                      items:
                        type: string
                      type: array
                  required:
                  - name
                  - tools
                  type: object
                type: array
              url:
                description: The URL of the gateway's MCP endpoint inside the cluster.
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
