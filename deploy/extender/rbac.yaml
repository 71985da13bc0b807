# What `winddown extender` needs beyond kube-scheduler's own rights, whose kubeconfig it shares.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winddown-extender
rules:
  - apiGroups: [policy]
    resources: [poddisruptionbudgets/status]
    verbs: [patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, volumeattachments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: winddown-extender
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-extender}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-scheduler"}
