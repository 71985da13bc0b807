# One server that is its own control plane, as on an appliance.
apiVersion: v1
kind: Node
metadata:
  name: edge-1
  labels:
    kubernetes.io/hostname: edge-1
    kubernetes.io/os: linux
status:
  allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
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
      terminationGracePeriodSeconds: 20
      containers:
      - name: web
        image: example.org/web:1
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
      - name: postgres
        image: example.org/postgres:17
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
