# /etc/winddown/agent.yaml. Every key is optional, and docs/agent.md has them all.

# Leave these at zero in the kubelet's own configuration, or the agent only records.
shutdownGracePeriod: 60s
shutdownGracePeriodCriticalPods: 20s

# Without one, the agent knows only static pods and writes nothing to the API.
# The kubelet's own is enough for shutdowns, and reaches no other node's pods.
kubeconfig: /etc/kubernetes/kubelet.conf

# Needed where the Node is not called by the host's name.
# nodeName: edge-1

# Soft eviction needs the rights in rbac-eviction.yaml. Remove the kubelet's soft thresholds; keep its hard ones.
# evictionSoft:
#   memory.available: 500Mi
# evictionSoftGracePeriod:
#   memory.available: 30s
# evictionMaxPodGracePeriod: -1  # each pod's own grace
