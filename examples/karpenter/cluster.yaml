# One node of the NodePool.
apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels:
    kubernetes.io/hostname: spot-1
    karpenter.sh/nodepool: general
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  nodeInfo:
    kubeletVersion: v1.34.3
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
      terminationGracePeriodSeconds: 36
      containers:
      - name: web
        image: example.org/web:1
---
# Its grace is longer than the node's whole deadline, so Karpenter deletes it at once.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-controller
  namespace: storage
spec:
  replicas: 1
  selector:
    matchLabels: {app: csi-controller}
  template:
    metadata:
      labels: {app: csi-controller}
    spec:
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 60
      containers:
      - name: csi-controller
        image: example.org/csi-controller:1
---
# It tolerates every taint, so Karpenter leaves it to the shutdown.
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
      tolerations:
      - operator: Exists
      containers:
      - name: kube-proxy
        image: example.org/kube-proxy:1
