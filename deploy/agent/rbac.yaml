# Rights for an agent with an identity of its own. RBAC cannot narrow pods to one node, so where shutdowns are all
# that you need, give the agent its kubelet's kubeconfig and skip this file.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: winddown-agent
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winddown-agent
rules:
  # The taint.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  # What a fenced kubelet cannot report.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Which storage driver has to outlive a pod.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: winddown-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-agent}
subjects:
  - {kind: ServiceAccount, namespace: kube-system, name: winddown-agent}
