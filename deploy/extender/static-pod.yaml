# For /etc/kubernetes/manifests on each control-plane node of a kubeadm cluster.
apiVersion: v1
kind: Pod
metadata:
  name: winddown-extender
  namespace: kube-system
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000
  containers:
    - name: extender
      image: winddown:0.1.0
      args: [extender, --policy=keep-budgets, --kubeconfig=/etc/kubernetes/scheduler.conf]
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 10282, path: /readyz}
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 10282, path: /healthz}
        timeoutSeconds: 5
      resources:
        requests: {cpu: 20m, memory: 64Mi}
      securityContext:
        # Only root can read the kubeconfig.
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
  volumes:
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}
