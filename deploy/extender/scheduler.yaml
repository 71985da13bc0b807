# kube-scheduler's --config. It overrides --kubeconfig, so the kubeconfig is named here.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
extenders:
  - urlPrefix: http://127.0.0.1:10282
    preemptVerb: preempt
    nodeCacheCapable: true
    # With true, the scheduler's own choice stands while the extender is down, even if it breaks a budget.
    ignorable: false
