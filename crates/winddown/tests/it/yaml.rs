//! Small manifests for tests. `fields` are entries of a flow mapping, such as `priorityClassName:
//! high`.

pub fn kubelet(fields: &str) -> String {
    format!(
        "---\n{{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, {fields}}}\n"
    )
}

pub fn node(name: &str, cpu: u32) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{kubernetes.io/hostname: {name}}}}},
          status: {{allocatable: {{cpu: {cpu}, pods: 110}}, nodeInfo: {{kubeletVersion: v1.34.3}}}}}}\n"
    )
}

pub fn class(name: &str, value: i32, fields: &str) -> String {
    format!(
        "---\n{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: {name}}}, value: {value}, {fields}}}\n"
    )
}

/// Each pod asks for one CPU, unless `fields` has containers of its own.
fn pod_spec(fields: &str) -> String {
    format!(
        "{{containers: [{{name: main, image: app, resources: {{requests: {{cpu: 1}}}}}}], {fields}}}"
    )
}

pub fn pod(name: &str, fields: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {}}}\n",
        pod_spec(fields)
    )
}

/// Its pods are labelled `app: NAME`.
pub fn workload(kind: &str, name: &str, replicas: u32, fields: &str) -> String {
    format!(
        "---\n{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}},
          spec: {{replicas: {replicas}, template: {{metadata: {{labels: {{app: {name}}}}}, spec: {}}}}}}}\n",
        pod_spec(fields)
    )
}

/// A running pod of the ReplicaSet `app`, labelled `app: APP`.
pub fn replica(app: &str, index: u32, node: &str, fields: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {app}-{index}, labels: {{app: {app}}},
          ownerReferences: [{{apiVersion: apps/v1, kind: ReplicaSet, name: {app}, controller: true}}]}}, spec: {}}}\n",
        pod_spec(&format!("nodeName: {node}, {fields}"))
    )
}

pub fn budget(app: &str, fields: &str) -> String {
    format!(
        "---\n{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: {app}}},
          spec: {{selector: {{matchLabels: {{app: {app}}}}}, {fields}}}}}\n"
    )
}

/// Adds top-level fields, such as a status, to the last of these manifests.
pub fn with(manifest: String, fields: &str) -> String {
    format!("{}, {fields}}}\n", manifest.strip_suffix("}\n").unwrap())
}
