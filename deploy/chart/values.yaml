image:
  # No image is published. Build one with scripts/package, push it to your registry and name it here.
  repository: winddown
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Only warn and record: no webhook, no certificate, and no right to evict. The safe first install.
observeOnly: false

# The first two need the Prometheus operator.
monitoring:
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # For those three, such as the label by which your Prometheus selects them.
  labels: {}

# Every replica answers the webhook; one of them acts.
replicas: 2

# The controller's configuration file. Empty means ordinary pods, then critical ones.
config: {}
#  outages: avoid    # start replacements first; this also grants the right to patch pods
#  shutdownGracePeriodByPodPriority:
#    - {priority: 0, shutdownGracePeriodSeconds: 120}
#    - {priority: 2000000000, shutdownGracePeriodSeconds: 30}

# A TLS Secret in the release's namespace, such as cert-manager's, for winddown-controller.NAMESPACE.svc.
# If empty, the controller makes and renews its own certificate.
certificateSecret: ""

# The API server must be able to reach this port on the pods. A private GKE cluster allows only 443 and 10250.
webhookPort: 9443
metricsPort: 8080
# For an API server that cannot reach the pod network, as on EKS with Calico or Cilium. Both ports must then be free
# on the nodes.
hostNetwork: false

# Register as a mutating webhook, so that Strimzi and KubeVirt do not act on an eviction that is being held.
mutatingWebhook: false

resources:
  requests:
    cpu: 20m
    memory: 64Mi
  limits:
    memory: 512Mi

priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podAnnotations: {}

# A second kube-scheduler with `winddown extender`, for clusters whose own cannot be configured. It schedules the pods
# that have `schedulerName: winddown`.
scheduler:
  enabled: false
  # priority-first or keep-budgets.
  policy: keep-budgets
  # An image of kube-scheduler, of your cluster's minor version.
  image: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
