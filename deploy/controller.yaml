---
# Source: winddown/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "kube-system"
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: Secret
metadata:
  namespace: "kube-system"
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller

---
# Source: winddown/templates/deployment.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-controller-config
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
data:
  config.yaml: "{}"
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-stops-0
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-stops-1
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-stops-2
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-stops-3
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-stops-4
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-stops-5
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-stops-6
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-stops-7
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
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
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # With a name, `create` allows only a server-side apply of that one object.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [winddown-controller]
    verbs: [get, create, patch]
---
# Source: winddown/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: winddown-controller}
subjects:
  - {kind: ServiceAccount, namespace: "kube-system", name: winddown-controller}
---
# Source: winddown/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "kube-system"
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [winddown-controller]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - winddown-stops-0
      - winddown-stops-1
      - winddown-stops-2
      - winddown-stops-3
      - winddown-stops-4
      - winddown-stops-5
      - winddown-stops-6
      - winddown-stops-7
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [winddown-controller]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [winddown-controller]
    verbs: [get, create, patch]
---
# Source: winddown/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "kube-system"
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: winddown-controller}
subjects:
  - {kind: ServiceAccount, namespace: "kube-system", name: winddown-controller}

---
# Source: winddown/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: "kube-system"
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
spec:
  selector:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}

---
# Source: winddown/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "kube-system"
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: winddown
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: winddown
        app.kubernetes.io/component: controller
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
        checksum/config: 44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a
    spec:
      serviceAccountName: winddown-controller
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: winddown
              app.kubernetes.io/component: controller
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: winddown
              app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "winddown:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --namespace=kube-system
            - --config=/etc/winddown/config.yaml
            - --listen=:9443
            - --metrics-listen=:8080
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/winddown, readOnly: true}
      volumes:
        - name: config
          configMap: {name: winddown-controller-config}

---
# Source: winddown/templates/state.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
---
# Source: winddown/templates/state.yaml
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  namespace: "kube-system"
  name: winddown-controller
  labels:
    app.kubernetes.io/name: winddown
    app.kubernetes.io/component: controller
