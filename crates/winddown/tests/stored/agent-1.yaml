shutdownGracePeriod: 60s
shutdownGracePeriodCriticalPods: 20s
kubeconfig: /etc/kubernetes/kubelet.conf
nodeName: edge-1
evictionSoft:
  memory.available: 500Mi
evictionSoftGracePeriod:
  memory.available: 30s
evictionMaxPodGracePeriod: -1
