# Two full workers. The only pod of low priority has a budget that allows no disruption.
apiVersion: v1
kind: Node
metadata:
  name: control-1
  labels:
    kubernetes.io/hostname: control-1
spec:
  taints:
  - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
status:
  allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
  nodeInfo:
    kubeletVersion: v1.34.3
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels:
    kubernetes.io/hostname: worker-1
status:
  allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
  nodeInfo:
    kubeletVersion: v1.34.3
---
apiVersion: v1
kind: Node
metadata:
  name: worker-2
  labels:
    kubernetes.io/hostname: worker-2
status:
  allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
  nodeInfo:
    kubeletVersion: v1.34.3
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: batch
value: 100
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: business
value: 1000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 10000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      priorityClassName: business
      nodeSelector: {kubernetes.io/hostname: worker-1}
      containers:
      - name: checkout
        image: example.org/checkout:1
        resources:
          requests: {cpu: "2"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      priorityClassName: urgent
      nodeSelector: {kubernetes.io/hostname: worker-1}
      containers:
      - name: search
        image: example.org/search:1
        resources:
          requests: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thumbnails
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels: {app: thumbnails}
  template:
    metadata:
      labels: {app: thumbnails}
    spec:
      priorityClassName: batch
      nodeSelector: {kubernetes.io/hostname: worker-1}
      containers:
      - name: thumbnails
        image: example.org/thumbnails:1
        resources:
          requests: {cpu: 500m}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
  namespace: jobs
spec:
  replicas: 1
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      priorityClassName: batch
      nodeSelector: {kubernetes.io/hostname: worker-2}
      containers:
      - name: reports
        image: example.org/reports:1
        resources:
          requests: {cpu: "3"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reports
  namespace: jobs
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: reports}
