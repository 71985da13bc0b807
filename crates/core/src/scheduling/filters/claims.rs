//! VolumeBinding: each claim needs a volume that the node can reach, or one that can be made there.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/volumebinding/binder.go#L283-L387>

use super::volume_zone;
use crate::{
    model::{
        Claim, ClaimSpec, Node, PersistentVolume, Pod, Quantity, Resources, Snapshot, StorageClass,
        TopologyTerm, VolumeSource,
    },
    scheduling::FilterFailure,
};

#[derive(Default)]
pub struct Claims<'a> {
    /// Why no node will do.
    pub fault: Option<String>,
    /// What the input lacks, such as `PersistentVolumeClaim shop/data`.
    pub unknown: Vec<String>,
    bound: Vec<&'a PersistentVolume>,
    /// Smallest first.
    waiting: Vec<Waiting<'a>>,
}

/// A claim that is bound once its pod has a node.
struct Waiting<'a> {
    size: Quantity,
    class: &'a StorageClass,
    selected_node: Option<&'a str>,
    /// Smallest first.
    volumes: Vec<&'a PersistentVolume>,
}

impl<'a> Claims<'a> {
    pub fn of(pod: &'a Pod, snapshot: &'a Snapshot) -> Self {
        let mut claims = Self::default();
        // A pod that has a node got its volumes, so any that are missing are missing from the input
        // only.
        let all_listed = |kind| pod.node.is_empty() && snapshot.collected.contains(kind);
        let find = |name: &str| snapshot.storage.claim(&pod.meta.namespace, name);
        for volume in &pod.spec.volumes {
            let (claim, spec) = match &volume.source {
                VolumeSource::Claim(name) => match find(name) {
                    Some(claim) => (Some(claim), &claim.spec),
                    None => {
                        let object = format!("PersistentVolumeClaim {}/{name}", pod.meta.namespace);
                        claims.lack(object, all_listed("PersistentVolumeClaim"));
                        continue;
                    }
                },
                VolumeSource::Ephemeral(template) => {
                    // A replacement gets a claim of its own.
                    let claim = find(&format!("{}-{}", pod.meta.name, volume.name))
                        .filter(|_| pod.node.is_empty());
                    (claim, claim.map_or(&**template, |claim| &claim.spec))
                }
                _ => continue,
            };
            claims.add(claim, spec, snapshot, all_listed);
        }
        claims.waiting.sort_by_key(|waiting| waiting.size);
        claims
    }

    fn lack(&mut self, object: String, for_certain: bool) {
        if for_certain {
            self.fault.get_or_insert(format!("{object} does not exist"));
        } else {
            self.unknown.push(object);
        }
    }

    fn add(
        &mut self,
        claim: Option<&'a Claim>,
        spec: &'a ClaimSpec,
        snapshot: &'a Snapshot,
        all_listed: impl Fn(&'static str) -> bool,
    ) {
        let storage = &snapshot.storage;
        let live = claim.filter(|claim| claim.meta.is_admitted());
        let mut fail = |state| {
            self.fault = self
                .fault
                .take()
                .or(live.map(|claim| format!("the claim {} {state}", claim.meta.key())));
        };
        match live {
            Some(claim) if claim.status.phase == "Lost" => return fail("has lost its volume"),
            Some(claim) if claim.meta.deletion_timestamp.is_some() => {
                return fail("is being deleted");
            }
            _ => {}
        }
        if !spec.volume_name.is_empty() {
            let completed = |claim: &Claim| {
                claim
                    .meta
                    .annotations
                    .has("pv.kubernetes.io/bind-completed")
            };
            if live.is_some_and(|claim| !completed(claim) && claim.status.phase != "Bound") {
                return fail("is not bound yet");
            }
            match storage.volume(&spec.volume_name) {
                Some(volume) => self.bound.push(volume),
                None => self.lack(
                    format!("PersistentVolume {}", spec.volume_name),
                    all_listed("PersistentVolume"),
                ),
            }
            return;
        }
        let named = claim.and_then(|claim| {
            claim
                .meta
                .annotations
                .value("volume.beta.kubernetes.io/storage-class")
        });
        match named.map_or_else(|| storage.class_of(spec), |name| storage.class(name)) {
            Some(class) if class.volume_binding_mode == "WaitForFirstConsumer" => {
                self.waiting
                    .push(Waiting::new(claim, spec, class, &storage.volumes));
            }
            None if !all_listed("StorageClass") => {
                let name = spec
                    .storage_class_name
                    .as_deref()
                    .unwrap_or("(the default)");
                self.unknown.push(format!("StorageClass {name}"));
            }
            // A claim that is only a manifest so far will be bound when it is applied.
            _ => fail("is not bound yet"),
        }
    }

    pub fn needs_provisioning(&self) -> bool {
        self.waiting
            .iter()
            .any(|waiting| waiting.volumes.is_empty() && provisions(waiting.class))
    }

    pub fn check(&self, node: &Node) -> Result<(), FilterFailure<'static>> {
        if !self.bound.iter().all(|volume| is_reachable(volume, node)) {
            return Err(FilterFailure::VolumeAffinity);
        }
        let mut taken: Vec<&str> = Vec::new();
        for waiting in &self.waiting {
            let is_free = |volume: &PersistentVolume| !taken.contains(&volume.meta.name.as_str());
            match waiting
                .volumes
                .iter()
                .find(|volume| is_free(volume) && is_reachable(volume, node))
            {
                Some(volume) => taken.push(&volume.meta.name),
                None if waiting.can_be_made_on(node) => {}
                None => return Err(FilterFailure::NoVolumeToBind),
            }
        }
        if self
            .bound
            .iter()
            .all(|volume| volume_zone::reaches(volume, node))
        {
            Ok(())
        } else {
            Err(FilterFailure::VolumeZone)
        }
    }
}

impl<'a> Waiting<'a> {
    /// Upstream: <https://github.com/kubernetes/component-helpers/blob/v0.36.2/storage/volume/pv_helpers.go#L186-L327>
    fn new(
        claim: Option<&'a Claim>,
        spec: &ClaimSpec,
        class: &'a StorageClass,
        all: &'a [PersistentVolume],
    ) -> Self {
        let size = storage_in(&spec.resources.requests);
        let is_block = |mode: Option<&str>| mode == Some("Block");
        let usable = all.iter().filter(|volume| {
            volume.spec.storage_class_name == class.meta.name
                && volume.meta.deletion_timestamp.is_none()
                && storage_in(&volume.spec.capacity) >= size
                && is_block(volume.spec.volume_mode.as_deref())
                    == is_block(spec.volume_mode.as_deref())
        });
        let is_reserved = |volume: &&PersistentVolume| {
            let holder = volume
                .spec
                .claim_ref
                .as_ref()
                .map(|it| (it.namespace.as_str(), it.name.as_str()));
            claim.is_some_and(|claim| holder == Some(claim.meta.sort_key()))
        };
        let is_on_offer = |volume: &&PersistentVolume| {
            volume.spec.claim_ref.is_none()
                && (volume.status.phase == "Available" || !volume.meta.is_admitted())
                && spec
                    .selector
                    .as_ref()
                    .is_none_or(|selector| selector.matches(&volume.meta.labels))
                && spec
                    .access_modes
                    .iter()
                    .all(|mode| volume.spec.access_modes.contains(mode))
        };
        let selected_node = claim.and_then(|claim| {
            claim
                .meta
                .annotations
                .value("volume.kubernetes.io/selected-node")
        });
        let mut volumes = match usable.clone().find(is_reserved) {
            _ if selected_node.is_some() => Vec::new(),
            Some(reserved) => vec![reserved],
            None => usable.filter(is_on_offer).collect(),
        };
        volumes.sort_by_key(|volume| storage_in(&volume.spec.capacity));
        Self {
            size,
            class,
            selected_node,
            volumes,
        }
    }

    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/volumebinding/binder.go#L914-L960>
    fn can_be_made_on(&self, node: &Node) -> bool {
        let holds = |TopologyTerm {
                         match_label_expressions: demands,
                     }: &TopologyTerm| {
            !demands.is_empty()
                && demands.iter().all(|it| {
                    node.meta
                        .labels
                        .get(&it.key)
                        .is_some_and(|own| it.values.contains(own))
                })
        };
        provisions(self.class)
            && self
                .selected_node
                .is_none_or(|selected| selected == node.name())
            && (self.class.allowed_topologies.is_empty()
                || self.class.allowed_topologies.iter().any(holds))
    }
}

fn storage_in(resources: &Resources) -> Quantity {
    resources.get("storage").copied().unwrap_or_default()
}

fn provisions(class: &StorageClass) -> bool {
    !matches!(
        class.provisioner.as_str(),
        "" | "kubernetes.io/no-provisioner"
    )
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/volumebinding/binder.go#L837-L869>
fn is_reachable(volume: &PersistentVolume, node: &Node) -> bool {
    volume
        .spec
        .node_affinity
        .as_ref()
        .is_none_or(|required| required.matches(node))
}
