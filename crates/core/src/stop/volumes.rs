//! A pod that has gone still holds its phase until its volumes are detached from the node.

use super::{Notice, Stage, State, Step, View};
use crate::model::{Millis, Pod, Storage, Text};

/// Kubernetes' own patience with a detach. The attacher itself may have been drained, with nowhere
/// to go.
const DETACH_PATIENCE_MILLIS: Millis = 6 * 60 * 1000;

/// The names of the PersistentVolumes that the pod's claims are bound to.
pub fn volumes_of<'a>(pod: &'a Pod, storage: &'a Storage) -> impl Iterator<Item = &'a Text> {
    let claims = pod
        .claim_names()
        .filter_map(|name| storage.claim(&pod.meta.namespace, &name));
    claims
        .map(|claim| &claim.spec.volume_name)
        .filter(|volume| !volume.is_empty())
}

impl State {
    /// Those of a pod's volumes that are attached, and that no pod still on the node uses.
    pub(super) fn volumes_held_by(&self, at: usize, view: &View) -> Vec<Text> {
        let storage = &view.snapshot.storage;
        let is_attached = |volume: &&Text| view.attached.is_none_or(|all| all.contains(volume));
        let is_unused = |volume: &&Text| {
            let running = view.pods.iter().filter(|pod| !pod.is_finished());
            running
                .flat_map(|pod| volumes_of(pod, storage))
                .all(|it| it != *volume)
        };
        let volumes = volumes_of(&self.pods[at].pod, storage);
        volumes
            .filter(is_attached)
            .filter(is_unused)
            .cloned()
            .collect()
    }

    /// Gives the time at which the next wait for a detach is given up.
    pub(super) fn release_volumes(
        &mut self,
        view: &View,
        now: Millis,
        step: &mut Step,
    ) -> Option<Millis> {
        let mut wake = None;
        for at in self.positions_where(|it| it.stage == Stage::Releasing) {
            // In a shutdown, pods are not removed and volumes stay attached.
            let limit = self.pods[at].removed? + DETACH_PATIENCE_MILLIS;
            let held = self.volumes_held_by(at, view);
            if !held.is_empty() {
                if now < limit {
                    wake = wake.into_iter().chain([limit]).min();
                    continue;
                }
                step.notices.push(Notice::DetachTimedOut(held));
            }
            self.pods[at].stage = Stage::Gone;
        }
        wake
    }
}
