//! The scheduler's request, and the form of the answer.
//!
//! Upstream: <https://github.com/kubernetes/kube-scheduler/blob/v0.34.3/extender/v1/types.go>

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use winddown_core::{
    model::{Pod, Text},
    plan::preemption::Offer,
};
use winddown_input::Converter;

pub struct Question {
    pub pod: Pod,
    pub offers: Vec<Offer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Arguments<'a> {
    #[serde(borrow)]
    pod: &'a RawValue,
    node_name_to_victims: Option<BTreeMap<Text, Victims>>,
    node_name_to_meta_victims: Option<BTreeMap<Text, Victims>>,
}

#[derive(Deserialize)]
struct Victims {
    #[serde(rename = "Pods")]
    pods: Option<Vec<Victim>>,
    #[serde(rename = "NumPDBViolations", default)]
    violations: usize,
}

/// A whole pod, or only its UID.
#[derive(Deserialize)]
struct Victim {
    #[serde(rename = "UID", alias = "uid", default)]
    uid: Text,
    metadata: Option<Box<Victim>>,
}

impl Question {
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        let arguments: Arguments = serde_json::from_slice(body).map_err(|it| it.to_string())?;
        let nodes = arguments
            .node_name_to_victims
            .into_iter()
            .chain(arguments.node_name_to_meta_victims)
            .flatten();
        let offer = |(node, Victims { pods, violations })| {
            let uid = |it: Victim| it.metadata.map_or(it.uid, |it| it.uid);
            Offer {
                node,
                victims: pods.into_iter().flatten().map(uid).collect(),
                violations,
            }
        };
        let pod = Converter::default()
            .pod(arguments.pod.get())
            .map_err(|it| format!("Pod: {}", it.cause))?;
        Ok(Self {
            pod,
            offers: nodes.map(offer).collect(),
        })
    }
}

/// A node with no victims would fail the attempt, so it is left out.
pub fn result(offers: &[Offer]) -> Value {
    let entry = |offer: &Offer| {
        let pods = Vec::from_iter(offer.victims.iter().map(|it| json!({"UID": it})));
        (
            offer.node.to_string(),
            json!({"Pods": pods, "NumPDBViolations": offer.violations}),
        )
    };
    json!({"NodeNameToMetaVictims": Map::from_iter(offers.iter().filter(|it| !it.victims.is_empty()).map(entry))})
}
