//! What is seen of a node, and what is remembered from one step to the next.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Budgets, Checkpoint, PodOutcome, Refusal, Spec, StopMethod, StopStage, phases::Walk};
use crate::{
    drainer::Objection,
    model::{Millis, Pod, Snapshot, Storage, Text},
    order::{Grace, Order, order},
    shape::Spared,
};

/// What the caller sees now.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// Every pod on the node. One that is missing from here has gone.
    pub pods: &'a [&'a Pod],
    /// For storage and workloads. It may be older than `pods`.
    pub snapshot: &'a Snapshot,
    /// `None` if the caller watches no budgets.
    pub budgets: Option<&'a Budgets>,
    /// The PersistentVolumes that are attached to the node. `None` until that is known.
    pub attached: Option<&'a [&'a Text]>,
    /// Someone has lifted the cordon that the caller set.
    pub is_uncordoned: bool,
}

impl<'a> View<'a> {
    /// For a caller that watches neither budgets nor attachments.
    pub fn of(pods: &'a [&'a Pod], snapshot: &'a Snapshot) -> Self {
        Self {
            pods,
            snapshot,
            budgets: None,
            attached: Some(&[]),
            is_uncordoned: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// To be stopped as soon as its phase has come.
    #[default]
    Waiting,
    /// A request is on its way.
    Requested,
    /// To be tried again at that time. With none, only [`State::retry_at`] has it tried again.
    Refused {
        retry_at: Option<Millis>,
    },
    /// Refused for good.
    Failed,
    Stopping,
    /// It has exited, and the node still holds its volumes.
    Releasing,
    Gone,
}

impl Stage {
    pub fn has_begun_to_stop(self) -> bool {
        matches!(self, Self::Stopping | Self::Releasing | Self::Gone)
    }
}

/// A pod that is part of the run.
#[derive(Clone, Debug, Default)]
pub struct TrackedPod {
    pub pod: Pod,
    pub stage: Stage,
    /// Its phase has begun.
    pub is_due: bool,
    /// No phase waits for it any more, as when its own has timed out.
    pub(super) is_left_behind: bool,
    pub(super) arrived_late: bool,
    /// That of the last request, or of the deletion if someone else stopped the pod.
    pub grace: Option<Grace>,
    /// How it was stopped, or will be if the request on its way is accepted.
    pub outcome: Option<PodOutcome>,
    /// It is past its deadline, so each further request is a delete.
    pub(super) is_forced: bool,
    pub first_requested: Option<Millis>,
    pub(super) last_requested: Millis,
    pub stopped: Option<Millis>,
    pub exited: Option<Millis>,
    pub removed: Option<Millis>,
    /// The last one.
    pub refusal: Option<Refusal>,
    /// How many refusals of that kind came in a row.
    pub(super) refusals: u32,
    /// [`Budgets::revision`] at its last request.
    pub(super) budget_revision: u64,
    /// In a shutdown, who stops it and how far that has come.
    pub(super) method: StopMethod,
    pub(super) stop_stage: StopStage,
}

/// A successor can have a pod's name, and a manifest has no UID, so it takes both.
pub(super) type PodId = (Text, Text, Text);

pub(super) fn id_of(pod: &Pod) -> PodId {
    let uid = pod.static_pod.as_ref().map_or(&pod.meta.uid, |it| &it.uid);
    (
        uid.clone(),
        pod.meta.namespace.clone(),
        pod.meta.name.clone(),
    )
}

#[derive(Clone, Debug)]
pub struct State {
    pub(super) spec: Spec,
    /// Pods are named by their position here, which never changes. Those that have gone stay, or
    /// their providers would fall back a phase.
    pub(super) pods: Vec<TrackedPod>,
    /// `None` for a pod that the run leaves alone.
    pub(super) positions: FxHashMap<PodId, Option<usize>>,
    pub(super) spared: Vec<Spared>,
    /// Pods that only a flag would let the drain take.
    pub(super) objections: BTreeMap<PodId, (Objection, Text)>,
    pub(super) order: Order,
    pub(super) walk: Walk,
    pub(super) checkpoint: Checkpoint,
    /// There has been a step.
    pub(super) has_begun: bool,
    pub(super) is_fenced: bool,
}

impl State {
    pub fn new(spec: Spec) -> Self {
        Self {
            order: order(&[], &Storage::default(), &spec.policy),
            spec,
            pods: Vec::new(),
            positions: FxHashMap::default(),
            spared: Vec::new(),
            objections: BTreeMap::new(),
            walk: Walk::default(),
            checkpoint: Checkpoint::default(),
            has_begun: false,
            is_fenced: false,
        }
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// For the controller, whose spec changes when Karpenter commits to a node or a pool is edited.
    pub fn set_spec(&mut self, spec: Spec) {
        let drainer = |spec: &Spec| spec.control().map(|control| control.drainer);
        if drainer(&spec) == drainer(&self.spec) {
            self.spec = spec;
        } else {
            // Another drainer takes other pods.
            let checkpoint = std::mem::take(&mut self.checkpoint);
            *self = Self {
                checkpoint,
                ..Self::new(spec)
            };
        }
    }

    pub fn order(&self) -> &Order {
        &self.order
    }

    pub fn pods(&self) -> &[TrackedPod] {
        &self.pods
    }

    /// `None` for a pod that is no part of the run.
    pub fn position_of(&self, pod: &Pod) -> Option<usize> {
        self.positions.get(&id_of(pod)).copied().flatten()
    }

    /// Each as `namespace/name`.
    pub fn names(&self, pods: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Text> {
        pods.into_iter().map(|at| self.pods[at].pod.key())
    }

    pub(super) fn positions_where(&self, wanted: impl Fn(&TrackedPod) -> bool) -> Vec<usize> {
        (0..self.pods.len())
            .filter(|&at| wanted(&self.pods[at]))
            .collect()
    }

    /// What another replica needs in order to go on.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    pub fn merge(&mut self, checkpoint: Checkpoint) {
        self.checkpoint.merge(checkpoint);
    }
}
