# Six workers to patch.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {kubernetes.io/hostname: worker-1, pool: blue}
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-2
  labels: {kubernetes.io/hostname: worker-2, pool: blue}
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-3
  labels: {kubernetes.io/hostname: worker-3, pool: blue}
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-4
  labels: {kubernetes.io/hostname: worker-4, pool: blue}
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-5
  labels: {kubernetes.io/hostname: worker-5, pool: blue}
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-6
  labels: {kubernetes.io/hostname: worker-6, pool: blue}
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
# One replica that must always stay. kubectl drain would wait for ever.
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
      - name: checkout
        image: example.org/checkout:1
        resources:
          requests: {cpu: 500m}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: checkout, namespace: shop}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: checkout}
---
# One replica with no budget. kubectl drain would take it down.
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
      - name: search
        image: example.org/search:1
        resources:
          requests: {cpu: 500m}
---
# Its budget is enough.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: example.org/web:1
        resources:
          requests: {cpu: 500m}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
---
# It must never run twice, so its outage remains.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger, namespace: shop}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
      - name: ledger
        image: example.org/ledger:1
        resources:
          requests: {cpu: 500m}
