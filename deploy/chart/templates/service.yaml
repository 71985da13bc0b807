apiVersion: v1
kind: Service
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "winddown.selector" . | nindent 4 }}
  ports:
    {{- if not .Values.observeOnly }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
    - {name: metrics, port: 8080, targetPort: metrics}
