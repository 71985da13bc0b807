apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "winddown.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [get, list, watch]
  # With a name, `create` allows only a server-side apply of that one object.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [winddown-controller]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "winddown.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-controller}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: winddown-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [winddown-controller]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [winddown-controller]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    {{- with .Values.certificateSecret }}
    resourceNames: [{{ quote . }}]
    verbs: [get]
    {{- else }}
    resourceNames: [winddown-controller]
    verbs: [get, create, patch]
    {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: winddown-controller}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: winddown-controller}
