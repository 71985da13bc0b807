//! Every pod of the cluster, cut down to what an order reads. They take most of a replica's memory.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use winddown_cluster::{ApiError, Index};
use winddown_core::model::{
    Labels, Meta, Origin, Owner, Pod, PodPhase, PodSpec, PodStatus, RELEASED_ANNOTATION, StaticPod,
    Text, Timestamp,
};
use winddown_input::Converter;

pub struct Packed {
    /// `namespace/name`.
    key: Text,
    uid: Text,
    node: Text,
    labels: Labels,
    annotations: Labels,
    owner: Option<Arc<Owner>>,
    spec: Arc<PodSpec>,
    static_pod: Option<Box<StaticPod>>,
    phase: PodPhase,
    /// Only with `outages: avoid`.
    health: Option<Box<(PodStatus, Option<Timestamp>)>>,
    start_time: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
}

impl Packed {
    pub fn unpack(&self) -> Pod {
        let (namespace, name) = self.key.split_once('/').unwrap_or_default();
        let least = || PodStatus {
            phase: self.phase,
            start_time: self.start_time,
            ..PodStatus::default()
        };
        let (status, creation_timestamp) = self
            .health
            .as_deref()
            .cloned()
            .unwrap_or_else(|| (least(), None));
        Pod {
            meta: Meta {
                creation_timestamp,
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
            status,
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
    keeps_health: bool,
    nodes: Mutex<HashSet<Text>>,
}

impl Packer {
    pub fn new(keeps_health: bool) -> Self {
        Self {
            keeps_health,
            ..Self::default()
        }
    }

    pub fn pack(&self, json: &str) -> Result<Arc<Packed>, ApiError> {
        let pod = self.converter.pod(json).map_err(ApiError::unanswered)?;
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
            phase: status.phase,
            start_time: status.start_time,
            deletion_timestamp: meta.deletion_timestamp,
            health: self
                .keeps_health
                .then(|| Box::new((status, meta.creation_timestamp))),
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
        self.by_key.insert(pod.key.clone(), pod);
    }

    fn take(&mut self, pod: &Arc<Packed>) {
        let Some(old) = self.by_key.remove(&pod.key) else {
            return;
        };
        self.released.remove(&pod.key);
        let Some(neighbours) = self.by_node.get_mut(&old.node) else {
            return;
        };
        neighbours.retain(|other| !Arc::ptr_eq(other, &old));
        if neighbours.is_empty() {
            self.by_node.remove(&old.node);
        }
    }
}
