# Every field that `winddown snapshot` copies. Nothing else reaches the file.
#
#   all          the whole value
#   {}           only that the field is set
#   annotations  those that winddown reads, and on a NodePool the name of a mistyped one
#   flags        of a command line, only cluster-autoscaler's drain settings
#   stop         a message, only if it is one of Kubernetes' own about a stop
#   grace        of a probe, only its terminationGracePeriodSeconds
#   sleep        of a hook's command, only how long it sleeps
#   priority     of managedFields, only whether the kubelet wrote spec.priority
#
# A list's entries are each cut like the field.

metadata: &metadata
  name: all
  generateName: all
  namespace: all
  uid: all
  generation: all
  creationTimestamp: all
  deletionTimestamp: all
  deletionGracePeriodSeconds: all
  finalizers: all
  labels: all
  annotations: annotations
  ownerReferences: {apiVersion: all, kind: all, name: all, uid: all, controller: all}
  managedFields: priority

PersistentVolumeClaim:
  spec: &claim {accessModes: all, volumeName: all, storageClassName: all, volumeMode: all, resources: all, selector: all}
  status: {phase: all}

Pod:
  spec: &pod
    nodeName: all
    priorityClassName: all
    priority: all
    preemptionPolicy: all
    terminationGracePeriodSeconds: all
    activeDeadlineSeconds: all
    restartPolicy: all
    schedulerName: all
    serviceAccountName: all
    runtimeClassName: all
    hostNetwork: all
    dnsPolicy: all
    containers: &container
      name: all
      image: all
      command: flags
      args: flags
      resources: {requests: all, limits: all}
      ports: all
      restartPolicy: all
      startupProbe: {initialDelaySeconds: all, periodSeconds: all, failureThreshold: all, terminationGracePeriodSeconds: all}
      livenessProbe: grace
      lifecycle:
        preStop: {exec: sleep, sleep: all, httpGet: {}, tcpSocket: {}}
    initContainers: *container
    resources: {requests: all, limits: all}
    overhead: all
    volumes:
      name: all
      hostPath: {path: all}
      emptyDir: all
      persistentVolumeClaim: {claimName: all}
      csi: {driver: all}
      ephemeral: {volumeClaimTemplate: {spec: *claim}}
      awsElasticBlockStore: {volumeID: all, readOnly: all}
      gcePersistentDisk: {pdName: all, readOnly: all}
      iscsi: {iqn: all, readOnly: all}
      rbd: {image: all, pool: all, monitors: all, readOnly: all}
      nfs: {}
      configMap: {}
      secret: {}
      gitRepo: {}
    nodeSelector: all
    affinity: all
    tolerations: {key: all, operator: all, value: all, effect: all}
    topologySpreadConstraints: all
    resourceClaims: {}
    schedulingGates: {}
    schedulingGroup: {}
    workloadRef: {}
  status:
    phase: all
    startTime: all
    nominatedNodeName: all
    reason: all
    message: stop
    conditions: &conditions {type: all, status: all, reason: all, message: stop, lastTransitionTime: all}
    containerStatuses: &container-status
      name: all
      restartCount: all
      state: &state {waiting: {reason: all}, terminated: {exitCode: all, reason: all, startedAt: all, finishedAt: all}}
      lastState: *state
      resources: {requests: all}
      allocatedResources: all
    initContainerStatuses: *container-status

Node:
  spec: {unschedulable: all, taints: {key: all, value: all, effect: all}, providerID: all}
  status:
    allocatable: all
    capacity: all
    conditions: *conditions
    nodeInfo: {containerRuntimeVersion: all, kubeletVersion: all, osImage: all}

Namespace: {}

# Only those about a stop are kept. Each field is named as in both API groups.
Event:
  involvedObject: &object {kind: all, namespace: all, name: all, uid: all}
  regarding: *object
  related: *object
  reason: all
  message: stop
  note: stop
  eventTime: all
  firstTimestamp: all
  lastTimestamp: all
  count: all
  source: &source {component: all, host: all}
  reportingComponent: all
  deprecatedFirstTimestamp: all
  deprecatedLastTimestamp: all
  deprecatedCount: all
  deprecatedSource: *source
  reportingController: all

PriorityClass: {value: all, globalDefault: all, preemptionPolicy: all}

PodDisruptionBudget:
  spec: {selector: all, minAvailable: all, maxUnavailable: all, unhealthyPodEvictionPolicy: all}
  status:
    observedGeneration: all
    disruptionsAllowed: all
    currentHealthy: all
    desiredHealthy: all
    expectedPods: all
    disruptedPods: all
    conditions: *conditions

Deployment: &workload
  spec:
    replicas: all
    parallelism: all
    completions: all
    suspend: all
    template: {metadata: *metadata, spec: *pod}
    volumeClaimTemplates: {metadata: {name: all}, spec: *claim}
    paused: all
    minReadySeconds: all
    progressDeadlineSeconds: all
    strategy: &strategy {type: all, rollingUpdate: all}
    updateStrategy: *strategy
    podManagementPolicy: all
    ordinals: all
    activeDeadlineSeconds: all
  status:
    observedGeneration: all
    replicas: all
    updatedReplicas: all
    updateRevision: all
    startTime: all
    conditions: *conditions
ReplicaSet: *workload
ReplicationController: *workload
StatefulSet: *workload
DaemonSet: *workload
Job: *workload
CronJob:
  spec: {suspend: all, jobTemplate: *workload}

HorizontalPodAutoscaler:
  spec: {scaleTargetRef: all, minReplicas: all, maxReplicas: all}
ScaledObject:
  spec: {scaleTargetRef: {kind: all, name: all}, minReplicaCount: all, maxReplicaCount: all}

PersistentVolume:
  spec:
    accessModes: all
    capacity: all
    storageClassName: all
    volumeMode: all
    claimRef: {namespace: all, name: all}
    csi: {driver: all, volumeHandle: all}
    nodeAffinity: all
  status: {phase: all}
StorageClass: {provisioner: all, volumeBindingMode: all, allowedTopologies: all}
CSINode:
  spec: {drivers: {name: all, allocatable: all}}
VolumeAttachment:
  spec: {attacher: all, nodeName: all, source: {persistentVolumeName: all}}

Service:
  spec: {selector: all}
ResourceQuota:
  spec: {hard: all, scopes: all, scopeSelector: all}
  status: {used: all}
ValidatingWebhookConfiguration: &webhooks
  webhooks: {name: all, failurePolicy: all, namespaceSelector: all, rules: all}
MutatingWebhookConfiguration: *webhooks

NodePool:
  spec:
    limits: all
    replicas: all
    template:
      metadata: {labels: all}
      spec: &node-claim {terminationGracePeriod: all, requirements: all, taints: {key: all, value: all, effect: all}}
  status: {resources: all, conditions: *conditions}
NodeClaim:
  spec: *node-claim
  status: {nodeName: all, providerID: all}

VirtualMachineInstance:
  spec: {evictionStrategy: all}
  status: {conditions: *conditions}

# The kubelet's /stats/summary.
statistics:
  node:
    nodeName: all
    memory: &memory {time: all, availableBytes: all, workingSetBytes: all}
    systemContainers: {name: all, memory: *memory}
    fs: all
    runtime: {imageFs: all, containerFs: all}
    rlimit: all
  pods:
    podRef: all
    memory: *memory
    containers:
      name: all
      memory: *memory
      rootfs: &usage {name: all, usedBytes: all, inodesUsed: all}
      logs: *usage
    volume: *usage
    ephemeral-storage: *usage
    process_stats: all
