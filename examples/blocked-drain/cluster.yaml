# Two workers. Only the first has the fast disks that two of the workloads ask for.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels:
    kubernetes.io/hostname: worker-1
    disk: ssd
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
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
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  nodeInfo:
    kubeletVersion: v1.34.3
---
# One replica that must always stay: no drain of its node can end.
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
      nodeSelector: {disk: ssd}
      containers:
      - name: checkout
        image: example.org/checkout:1
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: checkout
  namespace: shop
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: checkout}
---
# The first replica can go, but its replacement fits nowhere, so the second cannot.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      nodeSelector: {disk: ssd}
      containers:
      - name: search
        image: example.org/search:1
        resources:
          requests: {cpu: "2"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: search
  namespace: shop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: search}
---
# This one rolls.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
  namespace: shop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
---
# The primary's budget reads zero too, and is no fault: the operator moves the role after a cordon.
apiVersion: v1
kind: Pod
metadata:
  name: db-1
  namespace: shop
  labels: {cnpg.io/cluster: db, cnpg.io/instanceRole: primary}
  ownerReferences:
  - {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: db, uid: "1", controller: true}
spec:
  nodeName: worker-1
  containers:
  - name: postgres
    image: example.org/postgres:17
---
apiVersion: v1
kind: Pod
metadata:
  name: db-2
  namespace: shop
  labels: {cnpg.io/cluster: db, cnpg.io/instanceRole: replica}
  ownerReferences:
  - {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: db, uid: "1", controller: true}
spec:
  nodeName: worker-2
  containers:
  - name: postgres
    image: example.org/postgres:17
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: db-primary
  namespace: shop
spec:
  minAvailable: 1
  selector:
    matchLabels: {cnpg.io/cluster: db, cnpg.io/instanceRole: primary}
