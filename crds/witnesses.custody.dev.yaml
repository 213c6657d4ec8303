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
                  The verifier keys, as `origin+id+key`, of other logs whose C2SP
                  `add-checkpoint` it takes. It takes that of the logs that it watches anyway.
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
                description: The Ed25519 key, as PEM, that countersigns. One is generated if this is unset.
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
              logs:
                description: The logs to watch.
                items:
                  description: A CustodyLog, or a log that is run elsewhere.
                  properties:
                    checkpointsUrl:
                      description: Where its checkpoints are published. Defaults to the log itself.
                      maxLength: 2048
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be an http:// or https:// address with no user name or password in it
                        rule: self.matches('^https?://[^/@ ]+([/?].*)?$')
                    keys:
                      description: That log's public keys, as PEM.
                      items:
                        type: string
                      minItems: 1
                      type: array
                    maxLag:
                      description: >-
                        How long leaves may wait for a checkpoint before the alarm is raised; after
                        half of that, the witness is `Lagging`. Defaults to `15m`, or to four of a
                        CustodyLog's checkpoint intervals.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length of time such as 90s, 1h30m or 30d
                        rule: >-
                          self != '' &&
                          self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')
                    name:
                      description: "The log's name in the witness's addresses: `/<name>/<tenant>/latest.json`. Defaults to the CustodyLog's name, or the host in `url`. Under a new name the witness starts afresh."
                      maxLength: 200
                      nullable: true
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                      type: string
                    ref:
                      description: A CustodyLog in this cluster.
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
                    tenants:
                      description: The tenants to watch. Defaults to all that the log lists, new ones included.
                      items:
                        type: string
                      type: array
                    url:
                      description: The address of a log that is run elsewhere.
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
              volume:
                description: Where the witness remembers what it has signed.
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
            required:
            - logs
            type: object
          status:
            description: What the witness has seen. The conditions `Alarm` and `Lagging` name a fault.
            nullable: true
            properties:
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
              coverage:
                description: How many of the trees that it watches it keeps up with, such as `3/3`.
                nullable: true
                type: string
              keys:
                description: The public keys that countersign.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              pinnedKeys:
                description: The ids of the logs' keys that it has pinned.
                items:
                  type: string
                type: array
              url:
                description: The witness's address inside the cluster.
                nullable: true
                type: string
              verifierKey:
                description: >-
                  Its key as a C2SP log names it, for example in a CustodyLog's
                  `checkpoints.pushTo`.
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
