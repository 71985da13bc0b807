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
    resources: [persistentvolumeclaims, persistentvolumes, services, namespaces]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  {{- if not .Values.observeOnly }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- if eq (toString (.Values.config | default dict).outages) "avoid" }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  {{- end }}
  # With a name, `create` allows only a server-side apply of that one object.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [{{ if .Values.mutatingWebhook }}mutating{{ else }}validating{{ end }}webhookconfigurations]
    resourceNames: [winddown-controller]
    verbs: [get, create, patch]
  {{- end }}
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
    resourceNames:
      {{- range until 8 }}
      - winddown-stops-{{ . }}
      {{- end }}
    verbs: [get, create, patch]
  {{- if not .Values.observeOnly }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [winddown-controller]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    {{- with .Values.certificateSecret }}
    resourceNames: [{{ quote . }}]
    verbs: [get]
    {{- else }}
    resourceNames: [winddown-controller]
    verbs: [get, create, patch]
    {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: winddown-controller}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: winddown-controller}
