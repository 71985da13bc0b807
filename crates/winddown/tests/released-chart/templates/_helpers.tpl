{{/* The controller knows its own pods by these two labels, and never holds them. */}}
{{- define "winddown.selector" -}}
app.kubernetes.io/name: winddown
app.kubernetes.io/component: controller
{{- end }}

{{/* The controller looks for its objects under this name, so a cluster has one release. */}}
{{- define "winddown.clusterMetadata" -}}
name: winddown-controller
labels:
  {{- include "winddown.selector" . | nindent 2 }}
{{- end }}

{{- define "winddown.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "winddown.clusterMetadata" . }}
{{- end }}
