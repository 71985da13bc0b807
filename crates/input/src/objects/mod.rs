//! Tells what a document is, by its content, and converts it. Files, pages and watches all pass
//! through here.

pub(crate) mod autoscaler_status;
mod node;
mod pod;
mod pool;
mod workload;

use std::sync::Arc;

use pool::Pool;
use serde::Deserialize;
use winddown_core::model::{stats::Summary, *};

use crate::{
    InputError, Kind,
    kubelet::{self, FoundLayer},
    parse::{Document, Input, Piece, TypeName, json},
    record::Record,
};

pub(crate) enum Item {
    Pod(Pod),
    /// From a kubelet's own pod list.
    KubeletPod(Pod),
    /// A file in the static pod folder, and its pod.
    Manifest(Origin, Result<Box<Pod>, String>),
    Node(Box<Node>),
    Class(Box<PriorityClass>),
    Budget(Box<Budget>),
    Workload(Box<Workload>),
    Autoscaler(Box<Autoscaler>),
    Namespace(Meta),
    Claim(Box<Claim>),
    Volume(Box<PersistentVolume>),
    StorageClass(Box<StorageClass>),
    CsiNode(Box<CsiNode>),
    Attachment(Box<VolumeAttachment>),
    Service(Box<Service>),
    Quota(Box<Quota>),
    Webhooks(Box<WebhookConfiguration>),
    NodePool(Box<NodePool>),
    NodeClaim(Box<NodeClaim>),
    AutoscalerStatus(Box<AutoscalerStatus>),
    VirtualMachine(Box<VirtualMachine>),
    Layers(Vec<FoundLayer>),
    Stats(Box<Summary>),
    /// With the snapshot file that it leads.
    Record(Box<Record>, Arc<Source>),
    /// A Kubernetes object of a kind that no plan reads.
    Unread,
    /// No Kubernetes object at all.
    Other,
}

/// Converts objects from the wire. Pods that pass through one converter share their equal parts.
#[derive(Default)]
pub struct Converter {
    pool: Pool,
}

impl Converter {
    /// Reads a pod as the API or a kubelet serves it. A mirror pod comes out marked as static.
    pub fn pod(&self, json: &str) -> Result<Pod, InputError> {
        let source = Source::named("the API");
        let input = Input::whole(&source, json);
        pod::read(&input.parse(Piece::Json(0..json.len()), None)?, &self.pool)
    }

    pub fn node(&self, json: &str) -> Result<Node, InputError> {
        let source = Source::named("the API");
        node::read(&Input::whole(&source, json).parse(Piece::Json(0..json.len()), None)?)
    }

    pub fn workload(&self, kind: Kind, json: &str) -> Result<Workload, InputError> {
        let source = Source::named("the API");
        let input = Input::whole(&source, json);
        workload::read(
            &input.parse(Piece::Json(0..json.len()), None)?,
            kind,
            &self.pool,
        )
    }

    /// Frees what no pod uses any more. A long watch calls this now and then.
    pub fn forget_unused(&self) {
        self.pool.forget_unused();
    }

    pub(crate) fn read_pod(&self, document: &Document) -> Result<Pod, InputError> {
        pod::read(document, &self.pool)
    }

    /// The pod that starts here and where it ends, if it is a pod and clean JSON.
    pub(crate) fn pod_at(
        &self,
        input: Input,
        start: usize,
        of_items: Option<&TypeName>,
    ) -> Option<(Pod, usize)> {
        let kind = of_items.map_or_else(
            || Kind::of(&json::type_name(&input.text[start..])),
            Kind::of,
        );
        kind.filter(|kind| *kind == Kind::Pod)
            .and_then(|_| pod::read_at(input, start, &self.pool))
    }

    pub(crate) fn item(&self, document: &Document, kind: Option<Kind>) -> Result<Item, InputError> {
        let Some(kind) = kind else {
            return self.other_item(document);
        };
        let origin = document.origin.clone();
        macro_rules! read {
            ($type:ident $(, $origin:ident)?) => {{
                let object: $type = document.decode()?;
                Box::new($type { meta: named(object.meta.clone(), kind, document)?, $($origin,)? ..object })
            }};
        }
        Ok(match kind {
            Kind::Event => Item::Unread,
            Kind::Pod => Item::Pod(self.read_pod(document)?),
            Kind::Node => Item::Node(Box::new(node::read(document)?)),
            Kind::Namespace => {
                Item::Namespace(named(document.decode::<Bare>()?.metadata, kind, document)?)
            }
            Kind::PriorityClass => Item::Class(read!(PriorityClass, origin)),
            Kind::PodDisruptionBudget => Item::Budget(read!(Budget, origin)),
            Kind::HorizontalPodAutoscaler | Kind::ScaledObject => {
                Item::Autoscaler(read!(Autoscaler))
            }
            Kind::PersistentVolumeClaim => Item::Claim(read!(Claim)),
            Kind::PersistentVolume => Item::Volume(read!(PersistentVolume)),
            Kind::StorageClass => Item::StorageClass(read!(StorageClass)),
            Kind::CSINode => Item::CsiNode(read!(CsiNode)),
            Kind::VolumeAttachment => Item::Attachment(read!(VolumeAttachment)),
            Kind::Service => Item::Service(read!(Service)),
            Kind::ResourceQuota => Item::Quota(read!(Quota)),
            Kind::ValidatingWebhookConfiguration | Kind::MutatingWebhookConfiguration => {
                Item::Webhooks(read!(WebhookConfiguration))
            }
            Kind::NodePool => Item::NodePool(read!(NodePool, origin)),
            Kind::NodeClaim => Item::NodeClaim(read!(NodeClaim, origin)),
            Kind::VirtualMachineInstance => Item::VirtualMachine(read!(VirtualMachine)),
            Kind::Deployment
            | Kind::ReplicaSet
            | Kind::ReplicationController
            | Kind::StatefulSet
            | Kind::DaemonSet
            | Kind::Job
            | Kind::CronJob => {
                Item::Workload(Box::new(workload::read(document, kind, &self.pool)?))
            }
        })
    }

    fn other_item(&self, document: &Document) -> Result<Item, InputError> {
        let type_name = &document.type_name;
        if let Some(layers) = kubelet::find_layers(document)? {
            return Ok(Item::Layers(layers));
        }
        if type_name.kind == "ConfigMap"
            && let Some(status) = autoscaler_status::read(&*document.value()?)
        {
            return Ok(Item::AutoscalerStatus(Box::new(status)));
        }
        if let Some(known) = Kind::miswritten(type_name) {
            return Err(document.error(
                "/kind",
                format!("unknown kind {:?}; write {}", type_name.kind, known.name()),
            ));
        }
        if type_name.kind == "Status" {
            let message = document.value()?["message"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            return Err(document.error(
                "/message",
                format!("this is the API server's refusal, not its answer: {message}"),
            ));
        }
        if !type_name.kind.is_empty() {
            return Ok(Item::Unread);
        }
        let value = document.value()?;
        if value.pointer("/node/nodeName").is_some() {
            return Ok(Item::Stats(Box::new(Summary {
                origin: document.origin.clone(),
                ..document.decode()?
            })));
        }
        if !type_name.api_version.is_empty() && value.get("metadata").is_some() {
            return Err(document.error("", "this object has no kind"));
        }
        Ok(if value.is_null() {
            Item::Unread
        } else {
            Item::Other
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Bare {
    metadata: Meta,
}

/// Gives a raw manifest the namespace that `kubectl apply` would, and a name if it only has
/// `generateName`.
fn named(mut meta: Meta, kind: Kind, document: &Document) -> Result<Meta, InputError> {
    if meta.name.is_empty() {
        let value = document.value()?;
        let prefix = value
            .pointer("/metadata/generateName")
            .and_then(|prefix| prefix.as_str());
        let missing = || {
            document.error(
                "/metadata/name",
                format!("this {} has no metadata.name", kind.name()),
            )
        };
        meta.name = prefix.ok_or_else(missing)?.trim_end_matches('-').into();
    }
    if !kind.is_namespaced() {
        meta.namespace = Text::default();
    } else if meta.namespace.is_empty() {
        meta.namespace = "default".into();
    }
    Ok(meta)
}

/// Applies a change to a spec that other pods may share.
pub(crate) fn respec(pod: &mut Pod, change: impl FnOnce(&mut PodSpec)) {
    change(Arc::make_mut(&mut pod.spec));
}
