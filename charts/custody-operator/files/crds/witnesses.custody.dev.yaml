# Generated from crates/api.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: witnesses.custody.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: custody.dev
  names:
    categories:
    - custody
    kind: Witness
    plural: witnesses
    singular: witness
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.coverage
      name: Covered
      type: string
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
        description: >-
          Countersigns the checkpoints of logs, and raises an alarm if one rewrites its
          history.
        properties:
          spec:
            description: What the witness watches, and how it is run.
            properties:
              c2spLogs:
                description: >-
                  The verifier keys, as `origin+id+key`, of other logs that may push checkpoints
                  with C2SP `add-checkpoint`. The logs in `logs` may always do so.
                items:
                  type: string
                type: array
              every:
                description: How often to look for new checkpoints. Defaults to `10s`.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a length of time such as 90s, 1h30m or 30d
                  rule: >-
                    self != '' &&
                    self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
              keyFrom:
                description: >-
                  The Ed25519 private key, as PEM, that countersigns. A key is generated if this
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
              logs:
                description: The logs to watch.
                items:
                  description: A CustodyLog, or a log that is run elsewhere.
                  properties:
                    checkpointsUrl:
                      description: >-
                        The URL at which the log's checkpoints are published. Defaults to the log
                        itself.
                      maxLength: 2048
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be an http:// or https:// address with no user name or password in it
                        rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                    keys:
                      description: The public keys of the log at `url`, as PEM.
                      items:
                        type: string
                      minItems: 1
                      type: array
                    maxLag:
                      description: >-
                        How long leaves may go without a checkpoint before the witness raises the
                        alarm. After half of that time, the witness is `Lagging`. Defaults to `15m`, or to
                        four checkpoint intervals of a CustodyLog.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length of time such as 90s, 1h30m or 30d
                        rule: >-
                          self != '' &&
                          self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                    name:
                      description: >-
                        The log's name in the witness's URLs, which have the form
                        `/<name>/<tenant>/latest.json`. Defaults to the CustodyLog's name, or to the host in `url`. After a
                        change of name, the witness treats the log as new.
                      maxLength: 200
                      nullable: true
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                      type: string
                    ref:
                      description: A CustodyLog in this cluster.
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
                    tenants:
                      description: >-
                        The tenants to watch. Defaults to all that the log lists, including those that
                        are added later.
                      items:
                        type: string
                      type: array
                    url:
                      description: The URL of a log that runs elsewhere.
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
                maxItems: 32
                minItems: 1
                type: array
              network:
                description: How the witness is reached.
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
                description: Customizes the witness's pod.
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
              volume:
                description: The volume on which the witness records what it has signed.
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
            required:
            - logs
            type: object
          status:
            description: What the witness has seen. The conditions `Alarm` and `Lagging` report problems.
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
              coverage:
                description: How many of the watched trees have a current countersignature, such as `3/3`.
                nullable: true
                type: string
              keys:
                description: The public keys that countersign.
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
              pinnedKeys:
                description: The ids of the log keys that the witness has pinned.
                items:
                  type: string
                type: array
              url:
                description: The witness's URL inside the cluster.
                nullable: true
                type: string
              verifierKey:
                description: >-
                  The witness's key in the C2SP format, which a CustodyLog's `checkpoints.pushTo`
                  takes.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Witness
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
