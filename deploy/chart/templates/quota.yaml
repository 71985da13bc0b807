{{- if and (ne .Release.Namespace "kube-system") (hasPrefix "system-" (.Values.priorityClassName | default "")) -}}
{{/* Outside kube-system, GKE admits a system priority class only under a quota for it. */ -}}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
spec:
  hard: {pods: "1000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
