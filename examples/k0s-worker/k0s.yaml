apiVersion: k0s.k0sproject.io/v1beta1
kind: ClusterConfig
metadata:
  name: k0s
spec:
  network:
    nodeLocalLoadBalancing:
      enabled: true
  workerProfiles:
  - name: default
    values:
      shutdownGracePeriod: 45s
      shutdownGracePeriodCriticalPods: 15s
