# A k0s worker that reaches the API through its node-local load balancer.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels:
    kubernetes.io/hostname: worker-1
    kubernetes.io/os: linux
status:
  allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
  nodeInfo:
    kubeletVersion: v1.34.3+k0s
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 15
      containers:
      - name: web
        image: example.org/web:1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coredns
  namespace: kube-system
spec:
  replicas: 1
  selector:
    matchLabels: {app: coredns}
  template:
    metadata:
      labels: {app: coredns}
    spec:
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      terminationGracePeriodSeconds: 10
      containers:
      - name: coredns
        image: example.org/coredns:1.12
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-proxy
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: kube-proxy}
  template:
    metadata:
      labels: {app: kube-proxy}
    spec:
      priorityClassName: system-node-critical
      hostNetwork: true
      terminationGracePeriodSeconds: 10
      containers:
      - name: kube-proxy
        image: example.org/kube-proxy:v1.34.3
