image:
  # No image is published. Build one from the Containerfile, push it to your registry and name it here.
  repository: winddown
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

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
