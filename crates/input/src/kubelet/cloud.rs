//! Kubelet settings inside the objects that describe a pool of nodes.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use winddown_core::{
    model::{
        Distribution, Origin, Source, Text, format_text,
        kubelet::{CRITICAL_FIELD, KOPS_VPC_SOURCE, Layer, LayerKind, TOTAL_FIELD},
    },
    rules::flag_name,
};

use super::{
    FoundLayer, READ_FIELDS, layer_of_flags,
    sections::{Found, embed, extra_flags, found},
};
use crate::{InputError, parse::parse_value};

fn name_label(key: &str, object: &Value) -> Text {
    format_text!(
        "{key}={}",
        object["metadata"]["name"].as_str().unwrap_or_default()
    )
}

/// For settings that are spread over a document, and so cannot be edited as one map.
fn lay_over(lower: &mut Layer, upper: &Layer) {
    lower.kind = LayerKind::Embedded;
    for (field, value) in &upper.values {
        json_patch::merge(lower.values.entry(field).or_insert(Value::Null), value);
        lower
            .field_origins
            .insert(field.clone(), upper.origin_of(field));
    }
}

fn of_node_config(value: &Value, origin: &Origin) -> Result<FoundLayer, InputError> {
    let (kubelet, origin) = (&value["spec"]["kubelet"], origin.at("/spec/kubelet"));
    let mut config = found(
        LayerKind::Profile,
        Distribution::Eks,
        &kubelet["config"],
        origin.at("/config"),
    );
    if let Some(flags) = extra_flags(&kubelet["flags"], &origin.at("/flags"), Distribution::Eks)? {
        lay_over(&mut config.layer, &flags.layer);
    }
    Ok(config)
}

/// Upstream: <https://github.com/awslabs/amazon-eks-ami/blob/81fec2e895854f599974fe4d3d72f61c0a9aaffa/nodeadm/internal/kubelet/config.go#L331-L379>
pub fn node_config(value: &Value, origin: &Origin) -> Found {
    Ok(Some(vec![of_node_config(value, origin)?]))
}

/// `spec.kubelet` wins over a NodeConfig in the user data. Of other images than AL2023, and of
/// scripts, the effect is unknown.
///
/// Upstream: <https://github.com/aws/karpenter-provider-aws/blob/1d927085dd81a9df9301e613f371dac5b4d16bfe/pkg/providers/amifamily/bootstrap/nodeadm.go>
pub fn ec2_node_class(value: &Value, origin: &Origin) -> Found {
    let spec = &value["spec"];
    let family = spec["amiFamily"]
        .as_str()
        .or(spec["amiSelectorTerms"][0]["alias"].as_str());
    let distribution = match family.unwrap_or_default().to_lowercase().split('@').next() {
        Some("al2023") => Distribution::Eks,
        Some("bottlerocket") => Distribution::Bottlerocket,
        _ => Distribution::Unknown,
    };
    let mut own = found(
        LayerKind::Profile,
        distribution,
        &spec["kubelet"],
        origin.at("/spec/kubelet"),
    );
    let user_data = spec["userData"].as_str().unwrap_or_default();
    let (mut merged, mut has_script) = (None, false);
    // Both a MIME boundary and a YAML separator begin so.
    for part in user_data.split("\n--") {
        let Some(mut config) = node_config_in(part)? else {
            has_script |= part.contains("#!");
            continue;
        };
        embed(&mut config.layer, origin.at("/spec/userData"));
        let lower = merged.get_or_insert_with(|| Layer {
            origin: own.layer.origin.clone(),
            ..Layer::default()
        });
        lay_over(lower, &config.layer);
    }
    if let Some(mut lower) = merged.filter(|it| !it.values.is_empty()) {
        lay_over(&mut lower, &own.layer);
        own.layer = lower;
    }
    own.is_partial = has_script || distribution != Distribution::Eks;
    own.label = name_label("karpenter.k8s.aws/ec2nodeclass", value);
    Ok((!own.layer.values.is_empty()).then(|| vec![own]))
}

fn node_config_in(part: &str) -> Result<Option<FoundLayer>, InputError> {
    let is_header = |line: &&str| {
        !["apiVersion:", "kind:", "spec:"]
            .iter()
            .any(|it| line.starts_with(it))
    };
    let text = Vec::from_iter(part.lines().skip_while(is_header)).join("\n");
    let source = Arc::new(Source {
        name: "userData".into(),
        text: Some(text),
        ..Source::default()
    });
    let parsed = parse_value(&source)
        .ok()
        .filter(|it| it.0["kind"] == "NodeConfig");
    parsed
        .map(|(value, origin)| of_node_config(&value, &origin))
        .transpose()
}

/// It goes over a template in which graceful shutdown is off.
///
/// Upstream: <https://github.com/openshift/machine-config-operator/blob/7ff337a4ffac8e7562692181178ede61e4b2eec5/docs/KubeletConfigDesign.md>
pub fn openshift(value: &Value, origin: &Origin) -> Found {
    let pools = value["spec"]["machineConfigPoolSelector"]["matchLabels"].as_object();
    let role = pools
        .into_iter()
        .flat_map(Map::keys)
        .find_map(|it| it.strip_prefix("pools.operator.machineconfiguration.openshift.io/"));
    Ok(Some(vec![FoundLayer {
        label: role
            .map(|it| format_text!("node-role.kubernetes.io/{it}="))
            .unwrap_or_default(),
        ..found(
            LayerKind::Profile,
            Distribution::OpenShift,
            &value["spec"]["kubeletConfig"],
            origin.at("/spec/kubeletConfig"),
        )
    }]))
}

/// kOps writes thresholds as strings, in the syntax of flags.
fn kops_section(value: &Value, origin: &Origin, key: &str) -> Result<FoundLayer, InputError> {
    let (section, origin) = (&value["spec"][key], origin.at("/spec").entry(key));
    let mut own = found(
        LayerKind::Embedded,
        Distribution::Kops,
        section,
        origin.clone(),
    );
    own.layer
        .values
        .retain(|field, _| READ_FIELDS.contains(&field.as_str()));
    let flag = |(field, value): (&String, &Value)| {
        let text = value.as_str().filter(|_| !field.starts_with("shutdown"))?;
        Some((
            format!("--{}={text}", flag_name(field)),
            origin.entry(field),
        ))
    };
    let flags = Vec::from_iter(own.layer.values.iter().filter_map(flag));
    own.layer
        .values
        .extend(layer_of_flags(&flags, &origin)?.values);
    Ok(own)
}

/// Upstream: <https://github.com/kubernetes/kops/blob/v1.34.0/pkg/model/components/kubelet.go>
pub fn kops_cluster(value: &Value, origin: &Origin) -> Found {
    let mut nodes = kops_section(value, origin, "kubelet")?;
    let has_vpc = ["amazonvpc", "amazonVPC"]
        .iter()
        .any(|it| value["spec"]["networking"][it].is_object());
    let periods = match nodes.layer.values.contains_key(TOTAL_FIELD) {
        _ if has_vpc => Some((KOPS_VPC_SOURCE, "0s", "0s")),
        false => Some(("kOps's default", "30s", "10s")),
        true => None,
    };
    if let Some((source, total, critical)) = periods {
        let values = json!({TOTAL_FIELD: total, CRITICAL_FIELD: critical});
        let mut forced = found(
            LayerKind::Embedded,
            Distribution::Kops,
            &values,
            Origin::default(),
        );
        embed(&mut forced.layer, Origin::named(source));
        lay_over(&mut nodes.layer, &forced.layer);
    }
    let mut layers = Vec::new();
    for key in ["masterKubelet", "controlPlaneKubelet"] {
        let own = kops_section(value, origin, key)?.layer;
        if !own.values.is_empty() {
            let mut merged = FoundLayer {
                label: "node-role.kubernetes.io/control-plane=".into(),
                ..nodes.clone()
            };
            lay_over(&mut merged.layer, &own);
            layers.push(merged);
        }
    }
    layers.push(nodes);
    Ok(Some(layers))
}

pub fn kops_group(value: &Value, origin: &Origin) -> Found {
    let own = FoundLayer {
        is_partial: true,
        label: name_label("kops.k8s.io/instancegroup", value),
        ..kops_section(value, origin, "kubelet")?
    };
    Ok((!own.layer.values.is_empty()).then(|| vec![own]))
}
