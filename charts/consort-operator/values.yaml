# The operator's image. It is also the image of new Ensembles that name none.
image:
  repository: localhost/consort
  tag: dev
  pullPolicy: IfNotPresent
# For the operator's pods. Members take theirs from spec.pod.imagePullSecrets.
imagePullSecrets: []

# One replica reconciles, and the others stand by. With only one, nothing takes a dead member out of
# its Service quickly when the operator's node dies with it.
replicas: 2

# The namespaces to serve, with a Role in each. If empty, all of them, with a ClusterRole.
watchNamespaces: []
# Read nodes' zones, to warn when one zone holds a quorum. This needs a ClusterRole.
readNodes: true

crd:
  # Install and upgrade the Ensemble definition. Uninstalling never removes it.
  install: true

log:
  level: info
  format: text

# See docs/monitoring.md. PodMonitors and alerts need the Prometheus Operator's definitions.
monitoring:
  # For the PodMonitors and the PrometheusRule, so that a Prometheus selects them.
  labels: {}
  podMonitors:
    enabled: false
    interval: 15s
  alerts:
    enabled: false
    # The names of alerts to leave out.
    except: []
  dashboard:
    enabled: false
    # For its ConfigMap, so that Grafana's sidecar finds it.
    labels: {grafana_dashboard: "1"}

resources:
  requests: {cpu: 100m, memory: 64Mi}
  limits: {memory: 512Mi}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# If empty, replicas run on separate nodes, unless the cluster has only one, and prefer separate zones.
topologySpreadConstraints: []
priorityClassName: ""
