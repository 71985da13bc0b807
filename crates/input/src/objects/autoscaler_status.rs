//! cluster-autoscaler's status ConfigMap.

use std::sync::Arc;

use serde_json::{Value, json};
use winddown_core::model::{AUTOSCALER_STATUS_NAME, AutoscalerStatus, NodeGroup, Source};

use crate::{decode_value, parse_value};

/// `None` for any other ConfigMap. A status that cannot be read names no node group.
pub(super) fn read(config_map: &Value) -> Option<AutoscalerStatus> {
    let metadata = &config_map["metadata"];
    let is_marked =
        metadata["annotations"]["cluster-autoscaler.kubernetes.io/last-updated"].is_string();
    let text = config_map["data"]["status"].as_str();
    let text = text.filter(|_| is_marked || metadata["name"] == AUTOSCALER_STATUS_NAME)?;
    if let Some(rest) = text.strip_prefix("Cluster-autoscaler status at ") {
        return Some(read_sentences(rest));
    }
    let source = Source {
        text: Some(text.to_owned()),
        ..Source::default()
    };
    let value = parse_value(&Arc::new(source)).ok();
    Some(
        value
            .and_then(|it| decode_value(&it.0).ok())
            .unwrap_or_default(),
    )
}

/// The form before 1.30.
///
/// Upstream: <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.29.0/cluster-autoscaler/clusterstate/api/utils.go>
fn read_sentences(text: &str) -> AutoscalerStatus {
    let mut groups = vec![NodeGroup::default()];
    for (key, value) in text.lines().filter_map(|line| line.trim().split_once(':')) {
        let mut words = value
            .split([' ', '(', ')', ','])
            .filter(|it| !it.is_empty());
        let first = words.next().unwrap_or_default().into();
        let number = |name| {
            words
                .clone()
                .find_map(|it| it.strip_prefix(name)?.parse().ok())
        };
        groups.extend((key == "Name").then(NodeGroup::default));
        let group = groups.last_mut().expect("it begins with one");
        match key {
            "Name" => group.name = first,
            "ScaleUp" => group.scale_up.status = first,
            "Health" => {
                group.health.status = first;
                group.health.cloud_provider_target = number("cloudProviderTarget=").unwrap_or(0);
                group.health.max_size = number("maxSize=").unwrap_or(0);
            }
            _ => {}
        }
    }
    AutoscalerStatus {
        time: text.lines().next().unwrap_or_default().into(),
        cluster_wide: groups.remove(0),
        node_groups: groups,
    }
}

/// As a snapshot file holds it: without the cloud provider's error messages.
pub(crate) fn to_config_map(status: &AutoscalerStatus) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": "kube-system", "name": AUTOSCALER_STATUS_NAME},
        "data": {"status": json!(status).to_string()},
    })
}
