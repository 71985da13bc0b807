apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
evictionSoft:
  memory.available: 1Gi
evictionSoftGracePeriod:
  memory.available: 1m
# The kubelet's help says that a negative value defers to each pod.
evictionMaxPodGracePeriod: -1
