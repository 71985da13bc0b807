apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: winddown-controller-config
  labels:
    {{- include "winddown.selector" . | nindent 4 }}
data:
  {{- /* JSON, because toYaml would write a large priority as 2e+09. */}}
  config.yaml: {{ .Values.config | default dict | toJson | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "winddown.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  {{- /* A new pod may need the ports of an old one's node. */}}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "winddown.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "winddown.selector" . | nindent 8 }}
      annotations:
        {{- /* In kube-system, a pod with no budget would keep its node from being scaled down. */}}
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
        checksum/config: {{ .Values.config | toJson | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: winddown-controller
      terminationGracePeriodSeconds: 10
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "winddown.placement" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "winddown.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: controller
          {{- include "winddown.image" . | nindent 10 }}
          args:
            - controller
            - --namespace={{ .Release.Namespace }}
            - --config=/etc/winddown/config.yaml
            - --listen=:{{ int .Values.webhookPort }}
            - --metrics-listen=:{{ int .Values.metricsPort }}
            {{- if .Values.observeOnly }}
            - --observe-only
            {{- else }}
            {{- if .Values.mutatingWebhook }}
            - --mutating-webhook
            {{- end }}
            {{- with .Values.certificateSecret }}
            - --certificate-secret={{ . }}
            {{- end }}
            {{- end }}
          ports:
            {{- if not .Values.observeOnly }}
            - {name: webhook, containerPort: {{ int .Values.webhookPort }}}
            {{- end }}
            - {name: metrics, containerPort: {{ int .Values.metricsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "winddown.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/winddown, readOnly: true}
      volumes:
        - name: config
          configMap: {name: winddown-controller-config}
