//! Every pod of the cluster, cut down to what an order reads. They take most of a replica's memory.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use winddown_cluster::{ApiError, Index};
use winddown_core::model::{
    Labels, Meta, Origin, Owner, Pod, PodSpec, PodStatus, RELEASED_ANNOTATION, StaticPod, Text,
    Timestamp,
};
use winddown_input::Converter;

use super::inbox::Inbox;

pub struct Packed {
    /// `namespace/name`.
    key: Text,
    uid: Text,
    pub node: Text,
    pub labels: Labels,
    annotations: Labels,
    owner: Option<Arc<Owner>>,
    pub spec: Arc<PodSpec>,
    static_pod: Option<Box<StaticPod>>,
    status: PodStatus,
    creation_timestamp: Option<Timestamp>,
    finalizers: Box<[Text]>,
    deletion_grace_period_seconds: Option<i64>,
    deletion_timestamp: Option<Timestamp>,
}

impl Packed {
    pub fn unpack(&self) -> Pod {
        let (namespace, name) = self.key.split_once('/').unwrap_or_default();
        Pod {
            meta: Meta {
                creation_timestamp: self.creation_timestamp,
                finalizers: self.finalizers.clone(),
                deletion_grace_period_seconds: self.deletion_grace_period_seconds,
                namespace: namespace.into(),
                name: name.into(),
                uid: self.uid.clone(),
                labels: self.labels.clone(),
                annotations: self.annotations.clone(),
                owner: self.owner.clone(),
                deletion_timestamp: self.deletion_timestamp,
                ..Meta::default()
            },
            node: self.node.clone(),
            spec: self.spec.clone(),
            status: self.status.clone(),
            static_pod: self.static_pod.clone(),
            node_assumed: false,
            origin: Origin::default(),
        }
    }
}

/// Pods that pass through one packer share their equal parts.
#[derive(Default)]
pub struct Packer {
    pub converter: Converter,
    nodes: Mutex<HashSet<Text>>,
}

impl Packer {
    pub fn pack(&self, json: &str, inbox: Option<&Inbox>) -> Result<Arc<Packed>, ApiError> {
        let pod = self.converter.pod(json).map_err(ApiError::unanswered)?;
        inbox.into_iter().for_each(|it| it.note_pod(&pod, json));
        let Pod {
            meta,
            node,
            spec,
            status,
            static_pod,
            ..
        } = pod;
        let mut nodes = self.nodes.lock();
        let node = nodes.get(&node).cloned().unwrap_or(node);
        nodes.insert(node.clone());
        Ok(Arc::new(Packed {
            key: meta.key(),
            uid: meta.uid,
            node,
            labels: meta.labels,
            annotations: meta.annotations,
            owner: meta.owner,
            spec,
            static_pod,
            status,
            creation_timestamp: meta.creation_timestamp,
            finalizers: meta.finalizers,
            deletion_grace_period_seconds: meta.deletion_grace_period_seconds,
            deletion_timestamp: meta.deletion_timestamp,
        }))
    }

    pub fn forget_unused(&self) {
        self.converter.forget_unused();
        self.nodes.lock().clear();
    }
}

#[derive(Default)]
pub struct Pods {
    pub by_key: HashMap<Text, Arc<Packed>>,
    pub by_node: HashMap<Text, Vec<Arc<Packed>>>,
    /// The keys of the pods that are out of their ReplicaSet.
    released: HashSet<Text>,
    /// Those that wait for a node on which room is being made.
    pub nominated: HashMap<Text, Arc<Packed>>,
    /// Those with required anti-affinity.
    pub averse: HashMap<Text, Arc<Packed>>,
}

impl Pods {
    pub fn released(&self) -> Vec<Pod> {
        self.released
            .iter()
            .filter_map(|key| Some(self.by_key.get(key)?.unpack()))
            .collect()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Pod> {
        let is_inside = |key: &str| {
            key.strip_prefix(namespace)
                .is_some_and(|it| it.starts_with('/'))
        };
        self.by_key
            .iter()
            .filter(|it| is_inside(it.0))
            .map(|it| it.1.unpack())
            .collect()
    }
}

impl Index for Pods {
    type Item = Arc<Packed>;

    fn put(&mut self, pod: Arc<Packed>) {
        self.take(&pod);
        if !pod.node.is_empty() {
            self.by_node
                .entry(pod.node.clone())
                .or_default()
                .push(pod.clone());
        }
        self.released.extend(
            pod.annotations
                .has(RELEASED_ANNOTATION)
                .then(|| pod.key.clone()),
        );
        let entry = || (pod.key.clone(), pod.clone());
        self.nominated
            .extend((pod.node.is_empty() && !pod.status.nominated_node.is_empty()).then(entry));
        self.averse
            .extend((!pod.spec.affinity.pod_anti_affinity.required.is_empty()).then(entry));
        self.by_key.insert(pod.key.clone(), pod);
    }

    fn take(&mut self, pod: &Arc<Packed>) {
        let Some(old) = self.by_key.remove(&pod.key) else {
            return;
        };
        self.released.remove(&pod.key);
        self.nominated.remove(&pod.key);
        self.averse.remove(&pod.key);
        let Some(neighbours) = self.by_node.get_mut(&old.node) else {
            return;
        };
        neighbours.retain(|other| !Arc::ptr_eq(other, &old));
        if neighbours.is_empty() {
            self.by_node.remove(&old.node);
        }
    }
}
