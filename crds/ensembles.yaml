# Generated from operator/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ensembles.consort.dev
spec:
  group: consort.dev
  names:
    kind: Ensemble
    plural: ensembles
    singular: ensemble
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.readyVoters
      name: Voters
      type: string
    - jsonPath: .status.readyObservers
      name: Observers
      type: string
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A group of Consort servers that speaks ZooKeeper's protocol.
        properties:
          spec:
            description: What the ensemble should be. Every field has a default that is safe in production.
            properties:
              auth:
                description: Who may log in.
                properties:
                  required:
                    default: false
                    description: Refuses sessions that have not logged in with SASL.
                    type: boolean
                  superUserSecret:
                    description: A Secret whose key `password` is that of the user `super`, whom no ACL restricts.
                    type: string
                  usersSecret:
                    description: A Secret whose keys are SASL user names and whose values are their passwords.
                    type: string
                type: object
              backup:
                description: Where backups go, and when.
                properties:
                  claim:
                    description: The name of a PersistentVolumeClaim of your own. Give either this or `s3`.
                    type: string
                  keep:
                    default: 7
                    description: How many backups to keep. Older ones are deleted after each success.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  path:
                    description: The directory within the bucket or claim. By default `NAMESPACE/NAME`.
                    maxLength: 512
                    minLength: 1
                    type: string
                  s3:
                    description: S3-compatible storage. Give either this or `claim`.
                    properties:
                      bucket:
                        description: The bucket's name.
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      caSecret:
                        description: A Secret whose key `ca.crt` holds the roots to verify the endpoint with.
                        type: string
                      credentialsSecret:
                        description: A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`.
                        type: string
                      endpoint:
                        description: The service's URL. By default Amazon's.
                        pattern: ^https?://\S+$
                        type: string
                      region:
                        description: The bucket's region.
                        type: string
                    required:
                    - bucket
                    - credentialsSecret
                    type: object
                  schedule:
                    description: When to back up, in cron's format and in UTC. If left out, only on request.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give either s3 or claim
                  rule: has(self.s3) != has(self.claim)
              certificates:
                default:
                  caLifetime: 87600h
                  lifetime: 2160h
                description: The certificates that the operator issues and renews.
                properties:
                  caLifetime:
                    default: 87600h
                    description: How long a CA lasts. It is renewed with a third left.
                    maxLength: 7
                    pattern: ^[0-9]{1,6}[hms]$
                    type: string
                  lifetime:
                    default: 2160h
                    description: How long a certificate lasts, in `h`, `m` or `s`. It is renewed with a third left.
                    maxLength: 7
                    pattern: ^[0-9]{1,6}[hms]$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: lifetime must be at least 1m
                  rule: duration(self.lifetime) >= duration('1m')
                - message: caLifetime must be at least as long as lifetime
                  rule: duration(self.caLifetime) >= duration(self.lifetime)
              config:
                additionalProperties:
                  maxLength: 1024
                  pattern: ^[^\x00-\x1f]*$
                  type: string
                description: Keys of zoo.cfg. A change rolls the members. Keys that the operator owns are refused.
                maxProperties: 100
                type: object
                x-kubernetes-validations:
                - message: a key may hold only letters, digits, '.', '_' and '-'
                  rule: self.all(key, key.matches('^[-._a-zA-Z0-9]{1,128}$'))
                - message: the operator owns the keys for ports, directories, members, TLS and credentials; use spec.replicas, spec.tls and spec.auth instead
                  rule: self.all(key, !key.matches('^(zookeeper[.])*(admin[.]enableServer|admin[.]server.*|clientPort|clientPortAddress|consort[.]adminPort|consort[.]managed|consort[.]peerPort|consort[.]ssl[.].*|consort[.]super.*|consort[.]usersDir|dataDir|dataLogDir|db[.]autocreate|DigestAuthenticationProvider[.]superDigest|dynamicConfigFile|java[.]security[.].*|metricsProvider[.].*|peerType|reconfigEnabled|SASLAuthenticationProvider[.].*|secureClientPort.*|server[.].*|sessionRequireClientSASLAuth|ssl[.]clientAuth|ssl[.]keyStore[.].*|ssl[.]quorum[.].*|ssl[.]trustStore[.].*|sslQuorum|standaloneEnabled)$'))
              image:
                description: The members' image. By default the operator's own, as it was when the Ensemble was created or last restarted on request.
                maxLength: 512
                pattern: ^\S+$
                type: string
              networkPolicy:
                default:
                  enabled: true
                description: Who may reach the members.
                properties:
                  clients:
                    description: Who may reach the client ports, as in a NetworkPolicy's `from`. By default, anyone.
                    items:
                      properties:
                        ipBlock:
                          properties:
                            cidr:
                              type: string
                            except:
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                      type: object
                    type: array
                  enabled:
                    default: true
                    description: Admits only members, the operator and backups to the internal ports, and lets members reach only one another and DNS.
                    type: boolean
                  metrics:
                    description: Who may reach the metrics port, as in a NetworkPolicy's `from`. By default, anyone.
                    items:
                      properties:
                        ipBlock:
                          properties:
                            cidr:
                              type: string
                            except:
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                      type: object
                    type: array
                type: object
              observers:
                default:
                  replicas: 0
                description: Members that serve clients but do not vote.
                properties:
                  pod:
                    description: The observers' pods, with the same fields as `spec.pod`. If left out, `spec.pod` applies.
                    properties:
                      affinity:
                        description: As in a Pod. By default members of one role prefer separate nodes.
                        properties:
                          nodeAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    preference:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    weight:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                  required:
                                  - preference
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                properties:
                                  nodeSelectorTerms:
                                    items:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    type: array
                                required:
                                - nodeSelectorTerms
                                type: object
                            type: object
                          podAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                          podAntiAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                        type: object
                      annotations:
                        additionalProperties:
                          type: string
                        description: Extra annotations. The operator's own take precedence.
                        type: object
                      imagePullPolicy:
                        description: As in a container.
                        pattern: ^(Always|IfNotPresent|Never)$
                        type: string
                      imagePullSecrets:
                        description: As in a Pod.
                        items:
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      labels:
                        additionalProperties:
                          type: string
                        description: Extra labels. The operator's own take precedence.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: As in a Pod.
                        type: object
                      priorityClassName:
                        description: As in a Pod.
                        type: string
                      resources:
                        description: The server's resources. By default it requests 100m of CPU and 256Mi, with no limit.
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      securityContext:
                        description: As in a Pod. It replaces the default, which sets only `fsGroup` and its change policy.
                        properties:
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          fsGroup:
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            type: string
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            type: string
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          supplementalGroups:
                            items:
                              format: int64
                              type: integer
                            type: array
                          supplementalGroupsPolicy:
                            type: string
                          sysctls:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      serviceAccountName:
                        description: As in a Pod. Its token is not mounted.
                        type: string
                      tolerations:
                        description: As in a Pod.
                        items:
                          properties:
                            effect:
                              type: string
                            key:
                              type: string
                            operator:
                              type: string
                            tolerationSeconds:
                              format: int64
                              type: integer
                            value:
                              type: string
                          type: object
                        type: array
                      topologySpreadConstraints:
                        description: As in a Pod. By default members of one role spread over zones and nodes where they can.
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            maxSkew:
                              format: int32
                              maximum: 2147483647
                              minimum: -2147483648
                              type: integer
                            minDomains:
                              format: int32
                              maximum: 2147483647
                              minimum: -2147483648
                              type: integer
                            nodeAffinityPolicy:
                              type: string
                            nodeTaintsPolicy:
                              type: string
                            topologyKey:
                              type: string
                            whenUnsatisfiable:
                              type: string
                          required:
                          - maxSkew
                          - topologyKey
                          - whenUnsatisfiable
                          type: object
                        type: array
                    type: object
                  replicas:
                    default: 0
                    description: The number of observers, from 0 to 100.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                type: object
              paused:
                default: false
                description: The operator changes nothing, certificates included, but keeps the status current.
                type: boolean
              pod:
                description: The voters' pods.
                properties:
                  affinity:
                    description: As in a Pod. By default members of one role prefer separate nodes.
                    properties:
                      nodeAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                preference:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            properties:
                              nodeSelectorTerms:
                                items:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    description: Extra annotations. The operator's own take precedence.
                    type: object
                  imagePullPolicy:
                    description: As in a container.
                    pattern: ^(Always|IfNotPresent|Never)$
                    type: string
                  imagePullSecrets:
                    description: As in a Pod.
                    items:
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: Extra labels. The operator's own take precedence.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: As in a Pod.
                    type: object
                  priorityClassName:
                    description: As in a Pod.
                    type: string
                  resources:
                    description: The server's resources. By default it requests 100m of CPU and 256Mi, with no limit.
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  securityContext:
                    description: As in a Pod. It replaces the default, which sets only `fsGroup` and its change policy.
                    properties:
                      appArmorProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      fsGroup:
                        format: int64
                        type: integer
                      fsGroupChangePolicy:
                        type: string
                      runAsGroup:
                        format: int64
                        type: integer
                      runAsNonRoot:
                        type: boolean
                      runAsUser:
                        format: int64
                        type: integer
                      seLinuxChangePolicy:
                        type: string
                      seLinuxOptions:
                        properties:
                          level:
                            type: string
                          role:
                            type: string
                          type:
                            type: string
                          user:
                            type: string
                        type: object
                      seccompProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        items:
                          format: int64
                          type: integer
                        type: array
                      supplementalGroupsPolicy:
                        type: string
                      sysctls:
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        type: array
                      windowsOptions:
                        properties:
                          gmsaCredentialSpec:
                            type: string
                          gmsaCredentialSpecName:
                            type: string
                          hostProcess:
                            type: boolean
                          runAsUserName:
                            type: string
                        type: object
                    type: object
                  serviceAccountName:
                    description: As in a Pod. Its token is not mounted.
                    type: string
                  tolerations:
                    description: As in a Pod.
                    items:
                      properties:
                        effect:
                          type: string
                        key:
                          type: string
                        operator:
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    type: array
                  topologySpreadConstraints:
                    description: As in a Pod. By default members of one role spread over zones and nodes where they can.
                    items:
                      properties:
                        labelSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        matchLabelKeys:
                          items:
                            type: string
                          type: array
                        maxSkew:
                          format: int32
                          maximum: 2147483647
                          minimum: -2147483648
                          type: integer
                        minDomains:
                          format: int32
                          maximum: 2147483647
                          minimum: -2147483648
                          type: integer
                        nodeAffinityPolicy:
                          type: string
                        nodeTaintsPolicy:
                          type: string
                        topologyKey:
                          type: string
                        whenUnsatisfiable:
                          type: string
                      required:
                      - maxSkew
                      - topologyKey
                      - whenUnsatisfiable
                      type: object
                    type: array
                type: object
              replicas:
                default: 3
                description: 'The number of voters: 1, 3, 5, 7 or 9. 2N+1 voters survive the loss of N.'
                format: int32
                maximum: 9
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: 'must be 1, 3, 5, 7 or 9: it takes 2N+1 voters to survive N failures, so an even number survives no more than the odd number below it'
                  rule: self % 2 == 1
              restore:
                description: A backup to start from. It is read only if the ensemble has never held data.
                properties:
                  claim:
                    description: The name of a PersistentVolumeClaim of your own. Give either this or `s3`.
                    type: string
                  path:
                    description: The file within the bucket or claim, or a directory ending in `/` for its newest backup. A directory that holds backups of several ensembles is refused.
                    maxLength: 512
                    minLength: 1
                    type: string
                  s3:
                    description: S3-compatible storage. Give either this or `claim`.
                    properties:
                      bucket:
                        description: The bucket's name.
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      caSecret:
                        description: A Secret whose key `ca.crt` holds the roots to verify the endpoint with.
                        type: string
                      credentialsSecret:
                        description: A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`.
                        type: string
                      endpoint:
                        description: The service's URL. By default Amazon's.
                        pattern: ^https?://\S+$
                        type: string
                      region:
                        description: The bucket's region.
                        type: string
                    required:
                    - bucket
                    - credentialsSecret
                    type: object
                required:
                - path
                type: object
                x-kubernetes-validations:
                - message: give either s3 or claim
                  rule: has(self.s3) != has(self.claim)
              service:
                default:
                  type: ClusterIP
                description: The Service that applications connect to.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Extra annotations.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Extra labels.
                    type: object
                  type:
                    default: ClusterIP
                    description: The Service's type.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              stopped:
                default: false
                description: Stops every member. Volumes and membership are kept.
                type: boolean
              storage:
                default:
                  reclaim: Retain
                  size: 10Gi
                description: Each member's volume.
                properties:
                  reclaim:
                    default: Retain
                    description: What becomes of a claim when its member is scaled away, when the Ensemble is deleted, and when it has no room to set useless data aside. The clients' CA lasts as long as the claims.
                    enum:
                    - Retain
                    - Delete
                    type: string
                  size:
                    default: 10Gi
                    description: The size of each claim. Raising it grows the claims, if their class allows that.
                    maxLength: 20
                    pattern: ^[1-9][0-9]*(\.[0-9]+)?[MGTP]i?$
                    type: string
                  storageClassName:
                    description: The claims' class; by default the cluster's. It cannot be changed.
                    maxLength: 253
                    type: string
                type: object
                x-kubernetes-validations:
                - message: storageClassName cannot change; restore a backup into a new Ensemble instead
                  rule: has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)
              tls:
                description: 'Serves clients over TLS on port 2281. `tls: {}` uses a CA that the operator issues.'
                properties:
                  clientAuth:
                    default: None
                    description: Whether clients must present a certificate.
                    enum:
                    - None
                    - Want
                    - Need
                    type: string
                  dnsNames:
                    description: More host names for the certificate that the operator issues.
                    items:
                      maxLength: 253
                      pattern: ^[-*.a-z0-9]+$
                      type: string
                    maxItems: 32
                    type: array
                  required:
                    description: Closes port 2181 to all but the member's own pod. By default it is true if `clientAuth` is `Need`, and otherwise false.
                    type: boolean
                  secretName:
                    description: A Secret with `tls.crt`, `tls.key` and, to verify clients, `ca.crt`, as cert-manager writes it. By default the operator issues one, and a client certificate in `NAME-client-tls`.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: 'required is false, which would leave port 2181 open to clients without a certificate. Set it to true or remove it. To keep that port open, remove it first, and write it again along with clientAuth: Need'
                  rule: self.clientAuth != 'Need' || oldSelf.clientAuth == 'Need' || !has(self.required) || self.required || !has(oldSelf.required) || oldSelf.required
            type: object
            x-kubernetes-validations:
            - message: auth.required needs auth.usersSecret or auth.superUserSecret, or nobody could log in
              rule: '!has(self.auth) || !self.auth.required || has(self.auth.usersSecret) || has(self.auth.superUserSecret)'
          status:
            description: What the members last said of themselves.
            properties:
              certificateExpiry:
                description: When the first of the certificates that the operator issued expires.
                format: date-time
                type: string
              conditions:
                description: Ready, Available, Progressing, Degraded, Resilient and MemoryPressure.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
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
              connectString:
                description: 'What to give applications: every voter, on the TLS port if `tls.required` is set. The ConfigMap `NAME-connect` holds it too.'
                type: string
              ensembleVersion:
                description: The version of the protocol, rules and formats that is in force. It rises once every member supports the next. Absent while no member leads.
                format: int64
                type: integer
              ignoredConfig:
                description: Keys of `spec.config` that have no effect, each with the reason.
                items:
                  type: string
                type: array
              image:
                description: The image that members run, or are being moved to.
                type: string
              lastBackupTime:
                description: When a backup last succeeded.
                format: date-time
                type: string
              leader:
                description: The leader's pod.
                type: string
              liveVoters:
                description: How many of the voters are caught up and serving.
                format: int32
                maximum: 255
                minimum: 0
                type: integer
              members:
                description: Every member, voters first.
                items:
                  properties:
                    epoch:
                      description: The epoch that it is in.
                      format: int64
                      type: integer
                    id:
                      description: Its myid.
                      format: int32
                      maximum: 255
                      minimum: 0
                      type: integer
                    message:
                      description: Why it is not ready.
                      type: string
                    pod:
                      description: Its pod's name.
                      type: string
                    ready:
                      description: It is caught up and serving.
                      type: boolean
                    role:
                      description: '`Voter` or `Observer`. A new voter is an observer until it has caught up.'
                      type: string
                    state:
                      description: '`LOOKING`, `FOLLOWING`, `LEADING` or `OBSERVING`; `UNKNOWN` if it does not answer.'
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              readyObservers:
                description: Live and wanted observers, as in `2/2`.
                type: string
              readyVoters:
                description: Live and wanted voters, as in `2/3`.
                type: string
              restart:
                description: The value of `consort.dev/restart` that this status describes.
                type: string
              secureConnectString:
                description: Every voter's TLS port, if TLS is on. The ConfigMap `NAME-connect` holds it too.
                type: string
              selector:
                description: Selects the voters' pods.
                type: string
              storageSize:
                description: The size of the largest claim.
                maxLength: 32
                type: string
              updateWaiting:
                description: This operator would give members a newer image or pod template. Request a restart to take it.
                type: boolean
              versionHeldBackBy:
                additionalProperties:
                  type: string
                description: 'The pods that keep the ensemble version from rising, each with the reason: `OlderRelease` if its image, its memory or `consort.maxEnsembleVersion` allows no later version, or `NotCaughtUp`.'
                type: object
              voters:
                description: The number of voters in the committed membership.
                format: int32
                maximum: 255
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        title: Ensemble
        type: object
        x-kubernetes-validations:
        - message: the name must start with a letter and hold at most 36 lower-case letters, digits and '-', as the names of Services, pods and Jobs are made from it
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,34}[a-z0-9])?$')
        - fieldPath: .spec.storage.size
          message: volumes cannot shrink; restore a backup into a new Ensemble instead
          rule: '!quantity(self.spec.storage.size).isLessThan(quantity(oldSelf.spec.storage.size)) || has(oldSelf.status) && has(oldSelf.status.storageSize) && !quantity(self.spec.storage.size).isLessThan(quantity(oldSelf.status.storageSize))'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.voters
      status: {}
