//! Small documents. Arguments are YAML: the inside of a flow map, or whole lines for the kubelet.

pub const SOUND: &str = "shutdownGracePeriod: 60s\nshutdownGracePeriodCriticalPods: 20s\n";
pub const CNI: &str = "hostNetwork: true, volumes: [{name: c, hostPath: {path: /etc/cni/net.d}}]";
pub const CRITICAL: &str = "priorityClassName: system-node-critical";

pub fn kubelet(fields: &str) -> String {
    format!(
        "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{fields}\n"
    )
}

pub fn object(api_version: &str, kind: &str, metadata: &str, rest: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{{metadata}}}\n{rest}\n")
}

fn pod_spec(name: &str, fields: &str) -> String {
    let containers = format!("containers: [{{name: main, image: {name}}}], ");
    format!(
        "{{{}{fields}}}",
        if fields.contains("containers:") {
            ""
        } else {
            &containers
        }
    )
}

/// `replicas` may be empty.
pub fn workload(kind: &str, name: &str, replicas: &str, fields: &str) -> String {
    let replicas = if replicas.is_empty() {
        String::new()
    } else {
        format!("replicas: {replicas}, ")
    };
    let template = format!(
        "{{metadata: {{labels: {{app: {name}}}}}, spec: {}}}",
        pod_spec(name, fields)
    );
    object(
        "apps/v1",
        kind,
        &format!("name: {name}"),
        &format!("spec: {{{replicas}template: {template}}}"),
    )
}

pub fn web(replicas: &str, fields: &str) -> String {
    workload("Deployment", "web", replicas, fields)
}

pub fn daemon(name: &str, fields: &str) -> String {
    workload("DaemonSet", name, "", fields)
}

pub fn pod(name: &str, metadata: &str, fields: &str) -> String {
    object(
        "v1",
        "Pod",
        &format!("name: {name}, {metadata}"),
        &format!("spec: {}", pod_spec(name, fields)),
    )
}

pub fn grace(seconds: u32) -> String {
    format!("terminationGracePeriodSeconds: {seconds}")
}

pub fn pre_stop(hook: &str) -> String {
    format!("containers: [{{name: main, image: web, lifecycle: {{preStop: {hook}}}}}]")
}

pub fn budget(name: &str, labels: &str, fields: &str) -> String {
    let spec = format!("spec: {{selector: {{matchLabels: {{{labels}}}}}, {fields}}}");
    object(
        "policy/v1",
        "PodDisruptionBudget",
        &format!("name: {name}"),
        &spec,
    )
}

pub fn node(name: &str, labels: &str, status: &str) -> String {
    object(
        "v1",
        "Node",
        &format!("name: {name}, labels: {{{labels}}}"),
        &format!("status: {{{status}}}"),
    )
}

pub fn node_pool(annotations: &str, fields: &str) -> String {
    let metadata = format!("name: pool, annotations: {{{annotations}}}");
    object(
        "karpenter.sh/v1",
        "NodePool",
        &metadata,
        &format!("spec: {{template: {{spec: {{{fields}}}}}}}"),
    )
}

/// In block style, as it stands in a manifest folder.
pub fn static_pod(name: &str, lines: &str) -> String {
    let head =
        format!("apiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\n  namespace: kube-system\n");
    format!(
        "{head}spec:\n  hostNetwork: true\n{lines}  containers:\n  - {{name: main, image: {name}}}\n"
    )
}

pub const CLASS_ONLY: &str = "  priorityClassName: system-node-critical # keep\n";
pub const CLASS_AND_NUMBER: &str =
    "  priorityClassName: system-node-critical # keep\n  priority: 2000001000\n";
