//! A pod that has gone still holds its phase until its volumes are detached from the node.

use std::ops::Range;

use futures::stream::SelectAll;
use rustc_hash::FxHashMap;
use winddown_core::{
    model::{Pod, Storage, Text, VolumeAttachment},
    order::{DryRun, Stage},
    wording::some_of,
};
use winddown_input::Kind;

use super::{node::NodeDrain, requests::may_pass};
use crate::{Change, Changes, ErrorKind, Scope};

/// Kubernetes' own patience with a detach. The attacher itself may have been drained, with nowhere
/// to go.
const DETACH_PATIENCE_MILLIS: i64 = 6 * 60 * 1000;

#[derive(Default)]
pub(super) struct Volumes {
    /// Empty until a pod with a volume is taken.
    pub changes: SelectAll<Changes<VolumeAttachment>>,
    /// The node's volumes, by the name of their attachment. `None` before the first list.
    attached: Option<FxHashMap<Text, Text>>,
    denials: u32,
}

fn volumes_of<'a>(pod: &'a Pod, storage: &'a Storage) -> impl Iterator<Item = &'a Text> {
    let claims = pod
        .claim_names()
        .filter_map(|name| storage.claim(&pod.meta.namespace, &name));
    claims
        .map(|claim| &claim.spec.volume_name)
        .filter(|volume| !volume.is_empty())
}

impl NodeDrain<'_> {
    pub(super) fn watch_volumes_of(&mut self, pods: Range<usize>) {
        let (drain, volumes) = (self.drain, &mut self.volumes);
        let has_any = self.taken[pods].iter().any(|it| {
            volumes_of(&it.pod, &drain.snapshot.storage)
                .next()
                .is_some()
        });
        if has_any
            && volumes.changes.is_empty()
            && volumes.attached.is_none()
            && drain.dry_run == DryRun::None
        {
            let scope = Scope {
                page_size: Some(drain.page_size),
                ..Scope::default()
            };
            volumes
                .changes
                .push(drain.cluster.watch(Kind::VolumeAttachment, &scope));
        }
    }

    pub(super) fn on_attachments(&mut self, change: Change<VolumeAttachment>) {
        let here = |it: VolumeAttachment| {
            (it.spec.node_name == self.name)
                .then_some((it.meta.name, it.spec.source.persistent_volume_name))
        };
        match change {
            Change::Listed(all) => {
                self.volumes.attached = Some(all.into_iter().filter_map(here).collect())
            }
            Change::Changed(one) => self
                .volumes
                .attached
                .get_or_insert_default()
                .extend(here(one)),
            Change::Removed(one) => drop(
                self.volumes
                    .attached
                    .get_or_insert_default()
                    .remove(&one.meta.name),
            ),
            Change::Lost(fault)
                if fault.kind == ErrorKind::Forbidden && self.volumes.attached.is_none() =>
            {
                self.volumes.denials += 1;
                if may_pass(&fault, self.volumes.denials) {
                    return;
                }
                self.volumes = Volumes {
                    attached: Some(FxHashMap::default()),
                    ..Volumes::default()
                };
                self.warn(format!(
                    "cannot see attachments, so no phase waits for volumes to detach: {fault}"
                ));
            }
            Change::Lost(_) => {}
        }
    }

    /// Those of a pod's volumes that are attached, and that no pod still on the node uses.
    pub(super) fn volumes_held_by(&self, at: usize) -> impl Iterator<Item = &Text> {
        let storage = &self.drain.snapshot.storage;
        let is_attached = |volume: &&Text| {
            self.volumes
                .attached
                .as_ref()
                .is_none_or(|all| all.values().any(|it| it == *volume))
        };
        let is_unused = move |volume: &&Text| {
            let running = self
                .present
                .values()
                .map(|(_, pod)| pod)
                .filter(|pod| !pod.is_finished());
            !running
                .flat_map(|pod| volumes_of(pod, storage))
                .any(|it| it == *volume)
        };
        volumes_of(&self.taken[at].pod, storage)
            .filter(is_attached)
            .filter(is_unused)
    }

    pub(super) fn settle_volumes(&mut self) {
        for at in 0..self.taken.len() {
            if self.state.stage(at) != Stage::Releasing {
                continue;
            }
            let held = if self.volumes.changes.is_empty() {
                String::new()
            } else {
                some_of(self.volumes_held_by(at))
            };
            if !held.is_empty() {
                if self.taken[at]
                    .removed
                    .is_some_and(|since| self.now() - since < DETACH_PATIENCE_MILLIS)
                {
                    continue;
                }
                self.warn(format!("no longer waiting for {held} to detach"));
            }
            self.state.observe(at, Stage::Gone);
        }
    }
}
