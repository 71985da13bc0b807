//! The change to make by hand, in the form that the distribution takes, where winddown must not
//! edit.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use winddown_core::{
    model::{
        Distribution,
        kubelet::{CRITICAL_FIELD, LayerKind},
    },
    rules::{
        Change, Edit, Patch, Subject, class_setting, flag_lines, flag_name, flag_value, yaml_lines,
    },
};

use crate::{generated::generator, revise::family_of};

/// One patch for each subject, however many nodes share it.
pub fn patches(edits: &[&Edit]) -> Vec<Patch> {
    let (mut patches, mut by_subject) = (
        Vec::new(),
        BTreeMap::<_, (&Edit, BTreeMap<&str, Value>)>::new(),
    );
    for edit in edits {
        let key = edit.path.rsplit('/').next().unwrap_or_default();
        match &edit.change {
            Change::Set(value) => {
                _ = by_subject
                    .entry((&edit.subject, generator(edit)))
                    .or_insert((edit, BTreeMap::new()))
                    .1
                    .insert(key, value.clone())
            }
            Change::Rename(name) => patches.push(Patch {
                instruction: format!("In the source of {}, rename {key} to {name}.", edit.origin),
                lines: Vec::new(),
            }),
        }
    }
    for ((subject, generator), (edit, fields)) in by_subject {
        let fields: Vec<_> = fields.into_iter().collect();
        let written_by = |distribution: &Distribution| generator.unwrap_or(*distribution);
        patches.push(match subject {
            Subject::Kubelet {
                form: LayerKind::Flags,
                ..
            } => of_flags(edit, &fields),
            Subject::Kubelet { distribution, .. } => {
                of_kubelet(edit, written_by(distribution), &fields)
            }
            Subject::StaticPod { distribution, .. } => {
                of_static_pod(family_of(edit).1, written_by(distribution), &fields)
            }
            Subject::Pods { kind, admitted, .. } => of_pods(edit, kind, *admitted, &fields),
        });
    }
    patches
}

/// `head` ends in the key under which the fields go, indented by `depth`.
fn patch(
    instruction: impl Into<String>,
    head: &[&str],
    depth: usize,
    fields: &[(&str, Value)],
) -> Patch {
    let body = yaml_lines(fields)
        .into_iter()
        .map(|line| format!("{:depth$}{line}", ""));
    Patch {
        instruction: instruction.into(),
        lines: head
            .iter()
            .map(|line| line.to_string())
            .chain(body)
            .collect(),
    }
}

fn of_kubelet(edit: &Edit, generator: Distribution, fields: &[(&str, Value)]) -> Patch {
    const FILE: [&str; 2] = [
        "apiVersion: kubelet.config.k8s.io/v1beta1",
        "kind: KubeletConfiguration",
    ];
    let drop_in = |name| {
        format!(
            "Write /var/lib/rancher/{name}/agent/etc/kubelet.conf.d/90-shutdown.conf, and restart {name}:"
        )
    };
    match generator {
        Distribution::K0s => {
            let head = [
                "spec:",
                "  workerProfiles:",
                "  - name: default # or the workers' own profile",
                "    values:",
            ];
            patch(
                "Merge this into k0s.yaml, and restart the controllers and then the workers:",
                &head,
                6,
                fields,
            )
        }
        Distribution::Talos if edit.origin.pointer == "/config" => patch(
            "Apply this with talosctl patch machineconfig:",
            &["apiVersion: v1alpha1", "kind: KubeletConfig", "config:"],
            2,
            fields,
        ),
        Distribution::Talos => patch(
            "Apply this with talosctl patch machineconfig. If the machine has a KubeletConfig document, set the fields under its config instead:",
            &["machine:", "  kubelet:", "    extraConfig:"],
            6,
            fields,
        ),
        Distribution::K3s => patch(drop_in("k3s"), &FILE, 0, fields),
        Distribution::Rke2 => patch(drop_in("rke2"), &FILE, 0, fields),
        Distribution::Kubeadm => {
            let instruction = "Set this in the ConfigMap kube-system/kubelet-config. Then, on each node, run `kubeadm \
                               upgrade node phase kubelet-config` and restart the kubelet:";
            patch(instruction, &[], 0, fields)
        }
        Distribution::OpenShift => {
            let head = [
                "apiVersion: machineconfiguration.openshift.io/v1",
                "kind: KubeletConfig",
                "metadata: {name: winddown}",
                "spec:",
                "  machineConfigPoolSelector:",
                "    matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: \"\"} # or the nodes' own pool",
                "  kubeletConfig:",
            ];
            patch(
                "Apply this, or add the fields to the pool's KubeletConfig if it has one:",
                &head,
                4,
                fields,
            )
        }
        Distribution::Kops => {
            let as_text = |value: &Value| {
                if value.is_object() {
                    flag_value(value).into()
                } else {
                    value.clone()
                }
            };
            let fields =
                Vec::from_iter(fields.iter().map(|(field, value)| (*field, as_text(value))));
            patch(
                "Set this with kops edit cluster, and update the nodes:",
                &["spec:", "  kubelet:"],
                4,
                &fields,
            )
        }
        Distribution::Bottlerocket => of_bottlerocket(fields),
        Distribution::Aks | Distribution::Gke => patch(
            format!(
                "{} writes the kubelet's files. For shutdowns and soft evictions, run winddown agent with this in its configuration:",
                generator.name()
            ),
            &[],
            0,
            fields,
        ),
        Distribution::Unknown | Distribution::MicroK8s => patch(
            "Set this in the kubelet's configuration file:",
            &FILE,
            0,
            fields,
        ),
        Distribution::Eks => {
            let head = [
                "apiVersion: node.eks.aws/v1alpha1",
                "kind: NodeConfig",
                "spec:",
                "  kubelet:",
                "    config:",
            ];
            patch("Merge this into the nodes' user data:", &head, 6, fields)
        }
    }
}

/// Upstream: <https://bottlerocket.dev/en/os/1.50.x/api/settings/kubernetes/>
fn of_bottlerocket(fields: &[(&str, Value)]) -> Patch {
    let lines_of = |(field, value): &(&str, Value)| {
        let key = match *field {
            CRITICAL_FIELD => "shutdown-grace-period-for-critical-pods".into(),
            _ => flag_name(field),
        };
        match value.as_object() {
            Some(map) => map
                .iter()
                .map(|(signal, level)| format!("{key}.{signal:?} = {level}"))
                .collect(),
            None => vec![format!("{key} = {value}")],
        }
    };
    Patch {
        instruction: "Merge this into the nodes' user data:".into(),
        lines: ["[settings.kubernetes]".into()]
            .into_iter()
            .chain(fields.iter().flat_map(lines_of))
            .collect(),
    }
}

fn of_flags(edit: &Edit, fields: &[(&str, Value)]) -> Patch {
    let instruction = format!(
        "Change the kubelet's flag in {}, which wins over its files:",
        edit.origin.source.name
    );
    Patch {
        instruction,
        lines: flag_lines(fields),
    }
}

fn of_static_pod(name: &str, generator: Distribution, fields: &[(&str, Value)]) -> Patch {
    let instruction = match generator {
        Distribution::Rke2 | Distribution::K0s | Distribution::Kops | Distribution::OpenShift => {
            format!(
                "The distribution generates {name} at each start and has no setting for this. Upgrade it, or let winddown \
             agent stop the pods. The manifest lacks:"
            )
        }
        Distribution::Talos => {
            format!("Set this for {name} under machine.pods in the machine configuration:")
        }
        _ => format!("Set this in the manifest of {name} on each node:"),
    };
    patch(instruction, &["spec:"], 2, fields)
}

fn of_pods(edit: &Edit, kind: &str, admitted: bool, fields: &[(&str, Value)]) -> Patch {
    let (namespace, name) = family_of(edit);
    if let Some(setting) = class_setting(kind, name) {
        return patch(
            format!("Give {name} this class through {setting}:"),
            &[],
            0,
            fields,
        );
    }
    let spec: serde_json::Map<_, _> = fields
        .iter()
        .map(|(key, value)| (key.to_string(), value.clone()))
        .collect();
    let template = json!({"spec": {"template": {"spec": spec}}});
    let body = match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" => Some(template),
        "CronJob" => Some(json!({"spec": {"jobTemplate": template}})),
        _ => None,
    };
    let command = body.filter(|_| admitted).and_then(|body| {
        let (object, body) = (format!("{}/{name}", kind.to_lowercase()), body.to_string());
        shlex::try_join(["kubectl", "-n", namespace, "patch", &object, "-p", &body]).ok()
    });
    match command {
        Some(command) => Patch {
            instruction: "Run this, and make the same change in its source:".into(),
            lines: vec![command],
        },
        None => patch(
            format!("Set this in the pod spec of the {kind} {namespace}/{name}:"),
            &[],
            0,
            fields,
        ),
    }
}
