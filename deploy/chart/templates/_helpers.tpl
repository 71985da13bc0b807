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

{{- define "winddown.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "winddown.placement" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "winddown.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
