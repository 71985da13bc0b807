# Further rights for soft eviction. `get nodes/proxy` reaches all of a kubelet's API, exec included, so list the nodes
# under resourceNames if you can.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winddown-agent-eviction
rules:
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: winddown-agent-eviction
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-agent-eviction}
subjects:
  - {kind: ServiceAccount, namespace: kube-system, name: winddown-agent}
