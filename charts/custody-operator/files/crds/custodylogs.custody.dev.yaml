# Generated from crates/api.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: custodylogs.custody.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: custody.dev
  names:
    categories:
    - custody
    kind: CustodyLog
    plural: custodylogs
    shortNames:
    - clog
    singular: custodylog
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.tenants
      name: Tenants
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
        description: A Merkle log of the hashes of receipts, with one tree for each CustodyPolicy.
        properties:
          spec:
            description: How the log is run. Every field is optional.
            properties:
              allowedNamespaces:
                description: >-
                  The other namespaces whose policies may append to the log. `"*"` allows all
                  namespaces.
                items:
                  type: string
                type: array
              checkpoints:
                description: >-
                  When and where checkpoints, which are signed tree heads, are published for
                  witnesses.
                nullable: true
                properties:
                  bucket:
                    description: A bucket to which checkpoints are also published, so that they outlive the log.
                    nullable: true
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
                  every:
                    description: How often a tree that has grown gets a checkpoint. Defaults to `10s`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time such as 90s, 1h30m or 30d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                  heartbeat:
                    description: How often a tree that has not grown gets a checkpoint. Defaults to `6h`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time such as 90s, 1h30m or 30d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                  pushTo:
                    description: >-
                      Witnesses that speak C2SP `add-checkpoint`. Each checkpoint is sent to them,
                      and their cosignatures are kept.
                    items:
                      description: A witness that speaks C2SP `add-checkpoint`.
                      properties:
                        key:
                          description: The witness's verifier key, as `name+id+key`.
                          type: string
                        url:
                          description: The witness's URL.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// address with no user name or password in it
                            rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                      required:
                      - key
                      - url
                      type: object
                    maxItems: 32
                    type: array
                  url:
                    description: The URL from which that bucket can be read.
                    maxLength: 2048
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// address with no user name or password in it
                      rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                type: object
              keyFrom:
                description: >-
                  The Ed25519 private key, as PEM, that signs tree heads. A key is generated if
                  this is unset. Only the signer's pod receives it.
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
              keyNotice:
                description: >-
                  How long a new key is published before it signs, so that verifiers outside this
                  cluster can pin it. The operator always waits for gateways and witnesses in this
                  cluster. Defaults to `0s`.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a length of time such as 90s, 1h30m or 30d
                  rule: >-
                    self != '' &&
                    self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
              monthlyQuota:
                description: >-
                  The maximum number of leaves that each policy may append in a month. Unlimited
                  if unset.
                format: int64
                minimum: 1
                nullable: true
                type: integer
              network:
                description: How the log is reached.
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
              pod:
                description: Customizes the log's pods.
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
              portal:
                description: >-
                  Run a portal in which tenants from outside the cluster manage their keys,
                  members and plan.
                nullable: true
                properties:
                  network:
                    description: How the portal is reached.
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
                  openRegistration:
                    default: false
                    description: >-
                      Let anybody register and create a tenant. Otherwise an account needs an
                      invitation.
                    type: boolean
                  pod:
                    description: Customizes the portal's pod.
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
                  stripe:
                    description: Sell the team plan through Stripe.
                    nullable: true
                    properties:
                      keyFrom:
                        description: A Stripe API key that may create Checkout and customer portal sessions.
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
                      teamPrice:
                        description: The id of the team plan's recurring price.
                        type: string
                      webhookSecretFrom:
                        description: The signing secret of the webhook that points to `<url>/stripe/webhook`.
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
                    - keyFrom
                    - teamPrice
                    - webhookSecretFrom
                    type: object
                  trustProxy:
                    description: >-
                      Take a client's address from the last entry of `X-Forwarded-For` when limiting
                      sign-in attempts. Defaults to true if `network` creates an Ingress or an
                      HTTPRoute.
                    nullable: true
                    type: boolean
                  url:
                    description: >-
                      The URL at which browsers reach the portal. It has a scheme and a host, and no
                      path.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// address with no user name or password in it
                      rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                required:
                - url
                type: object
              publicUrl:
                description: The URL at which the log is reached from outside the cluster.
                maxLength: 2048
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be an http:// or https:// address with no user name or password in it
                  rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
              rateLimit:
                description: >-
                  The maximum number of append requests that each policy may make in a second.
                  Unlimited if unset.
                format: int64
                minimum: 1
                nullable: true
                type: integer
                maximum: 4294967295
              replicas:
                description: >-
                  The number of log pods. Leave it unset to run one, or to let an autoscaler
                  decide.
                format: int32
                minimum: 0
                nullable: true
                type: integer
              signerPod:
                description: Customizes the signer's pods.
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
              storage:
                description: Where the log's Merkle trees are stored. Defaults to a volume.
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
            type: object
            x-kubernetes-validations:
            - message: more than one replica needs storage.postgres
              rule: "!has(self.replicas) || self.replicas <= 1 || (has(self.storage) && has(self.storage.postgres))"
            - message: a portal needs publicUrl and storage.postgres
              rule: "!has(self.portal) || (has(self.publicUrl) && has(self.storage) && has(self.storage.postgres))"
          status:
            description: >-
              The log's URL and public keys. The log is `Ready` when it and its signer run
              this generation.
            nullable: true
            properties:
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
              keys:
                description: The public keys that sign the log's tree heads.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              tenantNames:
                description: The tenant name of each of those policies, as `<namespace>.<policy>`.
                items:
                  type: string
                type: array
              tenants:
                description: How many policies append to the log.
                format: int64
                minimum: 0
                nullable: true
                type: integer
                maximum: 4294967295
              url:
                description: The log's URL inside the cluster.
                nullable: true
                type: string
              witnesses:
                description: The Witnesses in this cluster that watch the log, each as `<namespace>/<name>`.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: CustodyLog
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
