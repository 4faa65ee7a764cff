# docs/kubernetes.md is the manual, and helm/examples holds complete sets.

# Required. A Secret that you make: the chart makes none, and has no default password.
existingSecret: ""
# Keys that lie in another Secret, as in `kafka-password: {name: lab-user, key: password}`.
secretOverrides: {}

# Required. The zone of records' and instruments' times, such as Europe/London.
timezone: ""

# `archive` serves what `embryostream model use` chose. `starter` gives demonstration scores that
# were never checked against a birth.
model: archive

# Further settings for every role, by their names in docs/commands.md, as in `keep_images_days: 365`.
settings: {}

image:
  repository: embryostream
  # Default: the chart's appVersion. The chart adds -cpu or -gpu.
  version: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  # Each is host:port. Required, unless trial.enabled is set.
  brokers: []
  tls: false
  # Trust the key kafka-ca.crt. Implies TLS.
  privateCa: false
  # SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN, with the keys kafka-user and kafka-password. Implies TLS.
  sasl: ""
  topicPrefix: embryostream
  # Of the topics made on first use, and the most workers of each kind.
  partitions: 12

s3:
  # Required, unless trial.enabled is set. The keys are s3-access-key and s3-secret-key.
  url: ""
  bucket: embryostream
  # Trust the key s3-ca.crt.
  privateCa: false

# One for each source. Each has a name, one of `watch`, `server` and `simulated`, and may override
# anything in gatewayDefaults.
#   - name: room-1
#     watch: {claim: incubator-export, path: frames}
#     records: {claim: lab-records, path: records.csv}    # likewise mapping and annotations
#     settings: {interval: 15m}
#   - name: room-2
#     # The keys are room-2-es-password and, with privateCa, room-2-es-ca.crt.
#     server: {url: "https://es.clinic.example", user: reader, privateCa: true}
#     egress: [{to: [{ipBlock: {cidr: 192.0.2.20/32}}], ports: [{port: 4000}]}]
gateways: []

gatewayDefaults:
  # Groups that may read the source, for shares that are closed to user 10001.
  supplementalGroups: []
  storage: {size: 2Gi, storageClass: "", existingClaim: ""}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  scheduling: {}

embedder:
  replicas: 1
  backend: auto
  # The -gpu image holds `tensorrt`, which runs on every card from the T4 on, H100 and B200 included.
  gpu:
    enabled: false
    resource: nvidia.com/gpu
  # Compiled graphs and TensorRT engines. Without a claim, each new pod builds them again.
  cache:
    persistent: false
    accessMode: ReadWriteMany
    size: 2Gi
    storageClass: ""
    existingClaim: ""
  # Needs KEDA. `replicas` is then the least, and `lag` the waiting messages for each worker.
  autoscaling: {enabled: false, maxReplicas: 4, lag: 500}
  resources:
    requests: {cpu: 1, memory: 1Gi}
    # The cpu back end starts a thread for each core of its limit, or else of the node.
    limits: {cpu: 2, memory: 3Gi}
  # nodeSelector, tolerations, affinity, priorityClassName and runtimeClassName, as in a pod.
  scheduling: {}

scorer:
  replicas: 1
  autoscaling: {enabled: false, maxReplicas: 4, lag: 500}
  resources:
    requests: {cpu: 500m, memory: 1280Mi}
    limits: {memory: 2Gi}
  scheduling: {}

dashboard:
  # Accounts, which the archive cannot rebuild, and the index.
  storage: {size: 10Gi, storageClass: "", existingClaim: ""}
  resources:
    requests: {cpu: 200m, memory: 256Mi}
    # `embryostream model use`, run in this container, loads PyTorch.
    limits: {memory: 2Gi}
  scheduling: {}

alerts:
  # With the keys webhook-url and webhook-secret.
  webhook: false
  # Mail and chat, with the key notify-urls.
  notify: false

# On when it has an issuer. Needs the ingress, and the key oidc-client-secret.
oidc:
  issuer: ""
  clientId: ""
  # Trust the key oidc-ca.crt.
  privateCa: false
  adminGroup: ""
  embryologistGroup: ""
  viewerGroup: ""

ingress:
  enabled: false
  className: ""
  host: ""
  # Required: a Secret of type kubernetes.io/tls for that host.
  tlsSecret: ""
  annotations: {}
  # The controller's addresses, as CIDRs, whose X-Forwarded-For is believed. Without them, everyone's
  # failed logins count against one address.
  trustedProxies: []

# Everything that is not allowed here is denied. What an enabled feature needs is required.
networkPolicy:
  enabled: true
  # Egress rules. Their ports are those that the server listens on, not those of its Service.
  dns:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  kafka: []
  s3: []
  oidc: []
  alerts: []
  # Peers that may connect.
  ingressController: []
  prometheus: []
  # To the trial's Kafka.
  keda:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: keda}}

monitoring:
  # These two need the Prometheus Operator, and the labels that your Prometheus selects by.
  serviceMonitor: {enabled: false, interval: 15s, labels: {}}
  rules: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's sidecar.
  grafanaDashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

backup:
  enabled: false
  # In `timezone`.
  schedule: "30 2 * * *"
  # Required: the claim that receives the copy, on other disks than the archive's.
  existingClaim: ""
  # Runs a Job that restores from that claim, and none of the roles.
  restore: false
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# One Kafka node and one MinIO node, with no TLS and no second copy of anything. Not for patients' data.
trial:
  enabled: false
  kafka:
    image: apache/kafka:4.3.1
    storage: {size: 20Gi, storageClass: "", existingClaim: ""}
    resources:
      requests: {cpu: 200m, memory: 768Mi}
      limits: {memory: 1536Mi}
    scheduling: {}
  minio:
    image: pgsty/silo:RELEASE.2026-09-16T00-00-00Z
    storage: {size: 20Gi, storageClass: "", existingClaim: ""}
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {memory: 2Gi}
    scheduling: {}
