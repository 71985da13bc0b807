# A worker that is short of memory, with pods that need time to stop.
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
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: business
value: 1000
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
      priorityClassName: business
      terminationGracePeriodSeconds: 120
      containers:
      - name: postgres
        image: example.org/postgres:1
        resources:
          requests: {memory: 2Gi}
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
      priorityClassName: business
      terminationGracePeriodSeconds: 30
      containers:
      - name: web
        image: example.org/web:1
        resources:
          requests: {memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
      - name: indexer
        image: example.org/indexer:1
        resources:
          requests: {memory: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mailer
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels: {app: mailer}
  template:
    metadata:
      labels: {app: mailer}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
      - name: mailer
        image: example.org/mailer:1
        resources:
          requests: {memory: 256Mi}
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
      containers:
      - name: coredns
        image: example.org/coredns:1
        resources:
          requests: {memory: 70Mi}
