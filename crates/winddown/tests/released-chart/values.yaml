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
#  shutdownGracePeriodByPodPriority:
#    - {priority: 0, shutdownGracePeriodSeconds: 120}
#    - {priority: 2000000000, shutdownGracePeriodSeconds: 30}

# A TLS Secret in the release's namespace, such as cert-manager's, for winddown-controller.NAMESPACE.svc.
# If empty, the controller makes and renews its own certificate.
certificateSecret: ""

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
