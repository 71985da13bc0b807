# A class and no number: kubectl shows 2000001000, and the kubelet sees 0.
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver
  namespace: kube-system
  labels:
    component: kube-apiserver
spec:
  priorityClassName: system-node-critical
  hostNetwork: true
  containers:
  - name: kube-apiserver
    image: example.org/kube-apiserver:1
