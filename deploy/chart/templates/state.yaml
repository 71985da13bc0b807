{{/* The controller fills these in. They are part of the release so that an uninstall removes them. */ -}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
{{- range until 8 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ $.Release.Namespace | quote }}
  name: winddown-stops-{{ . }}
  labels:
    {{- include "winddown.selector" $ | nindent 4 }}
{{- end }}
{{- if not .Values.observeOnly }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ if .Values.mutatingWebhook }}Mutating{{ else }}Validating{{ end }}WebhookConfiguration
metadata:
  {{- include "winddown.clusterMetadata" . | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
{{- if not .Values.certificateSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
{{- end }}
{{- end }}
