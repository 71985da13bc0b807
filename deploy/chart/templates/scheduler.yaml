{{- if (.Values.scheduler | default dict).enabled -}}
{{- $namespace := .Release.Namespace | quote -}}
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: {{ $namespace }}, name: winddown-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: winddown-scheduler}
rules:
  - apiGroups: [policy]
    resources: [poddisruptionbudgets/status]
    verbs: [patch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [winddown-scheduler]
    verbs: [get, update]
{{- range $name, $role := dict "" "winddown-scheduler" "-pods" "system:kube-scheduler" "-volumes" "system:volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: winddown-scheduler{{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ $namespace }}, name: winddown-scheduler}
{{- end }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {namespace: {{ $namespace }}, name: winddown-scheduler}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: {{ $namespace }}, name: winddown-scheduler}
data:
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection: {resourceNamespace: {{ $namespace }}, resourceName: winddown-scheduler}
    profiles:
      - schedulerName: winddown
    extenders:
      - urlPrefix: http://127.0.0.1:10282
        preemptVerb: preempt
        nodeCacheCapable: true
        ignorable: {{ ne .Values.scheduler.policy "keep-budgets" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: {{ $namespace }}, name: winddown-scheduler}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: winddown, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: winddown, app.kubernetes.io/component: scheduler}
    spec:
      serviceAccountName: winddown-scheduler
      {{- include "winddown.placement" . | nindent 6 }}
      containers:
        - name: scheduler
          image: {{ required "set scheduler.image to an image of kube-scheduler" .Values.scheduler.image | quote }}
          command: [kube-scheduler, --config=/etc/winddown/scheduler.yaml, --secure-port=0]
          resources: {{ toJson .Values.scheduler.resources }}
          {{- include "winddown.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/winddown, readOnly: true}
        - name: extender
          {{- include "winddown.image" . | nindent 10 }}
          args: [extender, --policy={{ .Values.scheduler.policy }}]
          resources: {{ toJson .Values.resources }}
          {{- include "winddown.restricted" . | nindent 10 }}
      volumes:
        - name: config
          configMap: {name: winddown-scheduler}
{{- end }}
