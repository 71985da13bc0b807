{{- $own := .Values.monitoring | default dict -}}
{{- define "winddown.monitoringMetadata" -}}
{{ include "winddown.metadata" . }}
{{- with .Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- if $own.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "winddown.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "winddown.selector" . | nindent 6 }}
  endpoints:
    # Or else the controller's own namespace would replace that of the blockers.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if $own.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "winddown.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $own.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: winddown-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") ($own.labels | default dict) | toJson }}
data:
  winddown.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
