//! The documents that hold kubelet settings.

use serde_json::{Value, json};
use winddown_core::model::{Distribution, Origin, kubelet::LayerKind};

use super::{
    FoundLayer, READ_FIELDS, cloud,
    sections::{Found, embed, extra_flags, found, inside_string},
};
use crate::parse::Document;

/// `None` if the document is none of the known forms.
pub(crate) fn find_layers(document: &Document) -> Found {
    let (kind, group) = (document.type_name.kind.as_str(), document.type_name.group());
    let form: fn(&Value, &Origin) -> Found = match (kind, group) {
        ("KubeletConfiguration", _) => kubelet_file,
        ("ConfigMap", "") => config_map,
        ("ClusterConfig", "k0s.k0sproject.io") => {
            |value, origin| Ok(Some(k0s_profiles(value, origin)))
        }
        ("Cluster" | "cluster", "k0sctl.k0sproject.io") => k0sctl,
        ("Config", "embeddedcluster.replicated.com") => embedded_cluster,
        ("InitConfiguration" | "JoinConfiguration", "kubeadm.k8s.io") => kubeadm_flags,
        ("EC2NodeClass", "karpenter.k8s.aws") => cloud::ec2_node_class,
        ("NodeConfig", "node.eks.aws") => cloud::node_config,
        ("Cluster", "kops.k8s.io" | "kops") => cloud::kops_cluster,
        ("InstanceGroup", "kops.k8s.io" | "kops") => cloud::kops_group,
        ("KubeletConfig", "machineconfiguration.openshift.io") => cloud::openshift,
        // Upstream: <https://github.com/siderolabs/talos/blob/da58ff05d81246a2864a39689ee4931ee848434d/pkg/machinery/config/types/k8s/kubelet.go>
        ("KubeletConfig", "") => |value, origin| talos(value, origin, "config"),
        ("", _) => without_kind,
        _ => return Ok(None),
    };
    form(&*document.value()?, &document.origin)
}

/// The kubelet tells a drop-in from its main file by the name alone.
fn kubelet_file(value: &Value, origin: &Origin) -> Found {
    let kind = if origin.source.name.ends_with(".conf") {
        LayerKind::DropIn
    } else {
        LayerKind::File
    };
    Ok(Some(vec![found(
        kind,
        Distribution::Unknown,
        value,
        origin.clone(),
    )]))
}

fn without_kind(value: &Value, origin: &Origin) -> Found {
    if let Some(config) = value.get("kubeletconfig") {
        return Ok(Some(vec![found(
            LayerKind::Configz,
            Distribution::Unknown,
            config,
            origin.at("/kubeletconfig"),
        )]));
    }
    if ["/machine/kubelet", "/machine/type"]
        .iter()
        .any(|pointer| value.pointer(pointer).is_some())
    {
        let mut layers = talos(
            &value["machine"]["kubelet"],
            &origin.at("/machine/kubelet"),
            "extraConfig",
        )?;
        // The first holds Talos's defaults.
        for found in layers.iter_mut().flatten().skip(1) {
            found.is_whole_machine = value["machine"]["type"].is_string();
        }
        return Ok(layers);
    }
    if let Some(arguments) = value.get("kubelet-arg") {
        let distribution = if origin.source.name.contains("rke2") {
            Distribution::Rke2
        } else {
            Distribution::K3s
        };
        return Ok(Some(
            extra_flags(arguments, &origin.at("/kubelet-arg"), distribution)?
                .into_iter()
                .collect(),
        ));
    }
    let is_setting = |field: &&str| {
        (field.starts_with("shutdown") || field.starts_with("eviction"))
            && value.get(field).is_some()
    };
    if READ_FIELDS.iter().any(is_setting) {
        kubelet_file(value, origin)
    } else {
        Ok(None)
    }
}

/// Talos turns graceful shutdown on, for each of the two fields that are left out under `key`.
///
/// Upstream: <https://github.com/siderolabs/talos/blob/ad8823176e75b9cd07647ddde13c34f2ab77c663/internal/app/machined/pkg/controllers/k8s/kubelet_spec.go#L400-L406>
fn talos(kubelet: &Value, origin: &Origin, key: &str) -> Found {
    let defaults = json!({"shutdownGracePeriod": "30s", "shutdownGracePeriodCriticalPods": "10s"});
    let mut layers = vec![
        found(
            LayerKind::DistributionDefaults,
            Distribution::Talos,
            &defaults,
            Origin::named("Talos's default"),
        ),
        found(
            LayerKind::Profile,
            Distribution::Talos,
            &kubelet[key],
            origin.entry(key),
        ),
    ];
    layers.extend(extra_flags(
        &kubelet["extraArgs"],
        &origin.at("/extraArgs"),
        Distribution::Talos,
    )?);
    Ok(Some(layers))
}

fn kubeadm_flags(value: &Value, origin: &Origin) -> Found {
    let pointer = "/nodeRegistration/kubeletExtraArgs";
    let flags = extra_flags(
        value.pointer(pointer).unwrap_or(&Value::Null),
        &origin.at(pointer),
        Distribution::Kubeadm,
    )?;
    Ok(Some(flags.into_iter().collect()))
}

/// A worker without `--profile` takes the one named `default`, which exists whether or not it is
/// written.
///
/// Upstream: <https://github.com/k0sproject/k0s/blob/dff90cee9a6e8e22c6d0f3efef0f9a77fc223be4/pkg/component/controller/workerconfig/reconciler.go#L493-L527>
fn k0s_profiles(config: &Value, origin: &Origin) -> Vec<FoundLayer> {
    let profile = |name: &str, values, origin| FoundLayer {
        profile: name.into(),
        ..found(LayerKind::Profile, Distribution::K0s, values, origin)
    };
    let written = config["spec"]["workerProfiles"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(at, entry)| {
            let origin = origin.at(&format!("/spec/workerProfiles/{at}/values"));
            profile(
                entry["name"].as_str().unwrap_or("default"),
                &entry["values"],
                origin,
            )
        });
    let profiles: Vec<_> = written.collect();
    if profiles.is_empty() {
        vec![profile(
            "default",
            &Value::Null,
            origin.at("/spec/workerProfiles/0/values"),
        )]
    } else {
        profiles
    }
}

fn k0sctl(value: &Value, origin: &Origin) -> Found {
    Ok(Some(k0s_profiles(
        &value["spec"]["k0s"]["config"],
        &origin.at("/spec/k0s/config"),
    )))
}

fn embedded_cluster(value: &Value, origin: &Origin) -> Found {
    let pointer = "/spec/unsupportedOverrides/k0s";
    let Some((inner, _)) = inside_string(value, origin, pointer)? else {
        return Ok(None);
    };
    let mut profiles = k0s_profiles(&inner["config"], origin);
    profiles
        .iter_mut()
        .for_each(|found| embed(&mut found.layer, origin.at(pointer)));
    Ok(Some(profiles))
}

/// kubeadm's `kubelet-config`, and k0s's `worker-config-<profile>-<minor>`.
fn config_map(value: &Value, origin: &Origin) -> Found {
    let name = value["metadata"]["name"].as_str().unwrap_or_default();
    let (pointer, distribution, profile) = match name.strip_prefix("worker-config-") {
        Some(rest) => (
            "/data/kubeletConfiguration",
            Distribution::K0s,
            rest.rsplit_once('-').map_or(rest, |it| it.0),
        ),
        None if name.starts_with("kubelet-config") => ("/data/kubelet", Distribution::Kubeadm, ""),
        None => return Ok(None),
    };
    Ok(
        inside_string(value, origin, pointer)?.map(|(config, origin)| {
            let mut found = FoundLayer {
                profile: profile.into(),
                ..found(LayerKind::Embedded, distribution, &config, origin.clone())
            };
            embed(&mut found.layer, origin);
            vec![found]
        }),
    )
}
