//! Every pod of the cluster, cut down to what an order reads. They take most of a replica's memory.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use winddown_cluster::{ApiError, Index};
use winddown_core::model::{
    Labels, Meta, Origin, Owner, Pod, PodSpec, PodStatus, RELEASED_ANNOTATION, StaticPod, Text,
    Timestamp,
};
use winddown_input::Converter;

use super::inbox::Inbox;

/// Shared, since each new origin has a source of its own on the heap.
static NOWHERE: LazyLock<Origin> = LazyLock::new(Origin::default);

pub struct Packed {
    /// `namespace/name`.
    key: Text,
    namespace_length: u16,
    uid: Text,
    pub node: Text,
    pub labels: Labels,
    annotations: Labels,
    owner: Option<Arc<Owner>>,
    pub spec: Arc<PodSpec>,
    creation_timestamp: Option<Timestamp>,
    start_time: Option<Timestamp>,
    ready_since: Option<Timestamp>,
    restarts: i32,
    /// `None` for a pod that simply runs and is Ready, as nearly all do.
    unusual: Option<Box<Unusual>>,
}

#[derive(Clone)]
struct Unusual {
    status: PodStatus,
    static_pod: Option<Box<StaticPod>>,
    finalizers: Box<[Text]>,
    deletion_grace_period_seconds: Option<i64>,
    deletion_timestamp: Option<Timestamp>,
}

impl Packed {
    fn usual_status(&self) -> PodStatus {
        PodStatus {
            ready: true,
            start_time: self.start_time,
            ready_since: self.ready_since,
            restarts: self.restarts,
            ..PodStatus::default()
        }
    }

    fn is_nominated(&self) -> bool {
        self.node.is_empty()
            && self
                .unusual
                .as_ref()
                .is_some_and(|it| !it.status.nominated_node.is_empty())
    }

    fn sort_key(&self) -> (&str, &str) {
        let (namespace, name) = self.key.split_at(self.namespace_length.into());
        (namespace, name.trim_start_matches('/'))
    }

    pub fn unpack(&self) -> Pod {
        let (namespace, name) = self.sort_key();
        let mut pod = Pod {
            meta: Meta {
                creation_timestamp: self.creation_timestamp,
                namespace: namespace.into(),
                name: name.into(),
                uid: self.uid.clone(),
                labels: self.labels.clone(),
                annotations: self.annotations.clone(),
                owner: self.owner.clone(),
                ..Meta::default()
            },
            node: self.node.clone(),
            spec: self.spec.clone(),
            status: self.usual_status(),
            static_pod: None,
            node_assumed: false,
            origin: NOWHERE.clone(),
        };
        if let Some(unusual) = self.unusual.as_deref().cloned() {
            (pod.status, pod.static_pod) = (unusual.status, unusual.static_pod);
            pod.meta.finalizers = unusual.finalizers;
            pod.meta.deletion_grace_period_seconds = unusual.deletion_grace_period_seconds;
            pod.meta.deletion_timestamp = unusual.deletion_timestamp;
        }
        pod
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
        let mut packed = Packed {
            key: meta.key(),
            namespace_length: meta
                .namespace
                .len()
                .try_into()
                .map_err(ApiError::unanswered)?,
            uid: meta.uid,
            node,
            labels: meta.labels,
            annotations: meta.annotations,
            owner: meta.owner,
            spec,
            creation_timestamp: meta.creation_timestamp,
            start_time: status.start_time,
            ready_since: status.ready_since,
            restarts: status.restarts,
            unusual: None,
        };
        let is_usual = status == packed.usual_status()
            && static_pod.is_none()
            && meta.finalizers.is_empty()
            && meta.deletion_timestamp.is_none();
        packed.unusual = (!is_usual).then(|| {
            Box::new(Unusual {
                status,
                static_pod,
                finalizers: meta.finalizers,
                deletion_grace_period_seconds: meta.deletion_grace_period_seconds,
                deletion_timestamp: meta.deletion_timestamp,
            })
        });
        Ok(Arc::new(packed))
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
            // In a snapshot's order, which spares it a sort.
            let neighbours = self.by_node.entry(pod.node.clone()).or_default();
            let at = neighbours.partition_point(|it| it.sort_key() < pod.sort_key());
            neighbours.insert(at, pod.clone());
        }
        self.released.extend(
            pod.annotations
                .has(RELEASED_ANNOTATION)
                .then(|| pod.key.clone()),
        );
        let entry = || (pod.key.clone(), pod.clone());
        self.nominated.extend(pod.is_nominated().then(entry));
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
