{{/* The controller fills these in. They are part of the release so that an uninstall removes them. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "winddown.clusterMetadata" . | nindent 2 }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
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
