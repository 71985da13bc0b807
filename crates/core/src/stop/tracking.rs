//! Follows the node's pods: who is part of the run, who arrives, who stops and who has gone.

use std::collections::BTreeMap;

use super::{
    Actor, Notice, PodOutcome, Stage, State, Step, TrackedPod, View, state::id_of, stop_methods,
};
use crate::{
    drainer::{DrainOptions, Selection, Skip, tolerates_cordon},
    model::{LONGEST_SECONDS, Millis, Pod, Snapshot, Text, Timestamp},
    order::{Grace, order, order_by_rank_alone},
    shape::Spared,
};

impl State {
    pub(super) fn track(&mut self, view: &View, now: Millis, step: &mut Step) {
        let known = self.pods.len();
        let (mut present, mut arrivals) = (vec![None; known], Vec::new());
        for &pod in view.pods.iter().filter(|pod| self.is_visible(pod, now)) {
            match self.positions.get(&id_of(pod)) {
                Some(Some(at)) => present[*at] = Some(pod),
                Some(None) => {}
                None => arrivals.push(pod),
            }
        }
        // In a shutdown the runtime tells what becomes of a pod. One that is terminating already is
        // seen through at its turn, because a fenced kubelet cannot finish it.
        if !self.spec.is_shutdown() {
            for (at, pod) in present.into_iter().enumerate() {
                match pod {
                    Some(pod) => self.see_change(at, pod, now),
                    None => self.see_removal(at, now, step),
                }
            }
        }
        self.objections
            .retain(|id, _| view.pods.iter().any(|pod| id_of(pod) == *id));
        self.admit(arrivals, view.snapshot, now, step);
        // The controller's policy and storage can change between any two steps.
        if self.pods.len() > known || self.spec.control().is_some() {
            self.reorder(view, step);
        }
        self.has_begun = true;
    }

    /// The controller looks at every pod afresh, since a drainer's flags show only in its requests.
    fn is_visible(&self, pod: &Pod, now: Millis) -> bool {
        self.spec.control().is_none_or(|control| {
            let was_requested = self.checkpoint.requested.contains(pod);
            control.drainer.skips(pod, was_requested, now).is_none()
        })
    }

    fn admit(&mut self, arrivals: Vec<&Pod>, snapshot: &Snapshot, now: Millis, step: &mut Step) {
        let mut overridden = BTreeMap::<_, Vec<Text>>::new();
        let mut skipped = BTreeMap::<_, Vec<Text>>::new();
        self.pods.reserve(arrivals.len());
        self.positions.reserve(arrivals.len());
        for pod in arrivals {
            let options = self.spec.options();
            let selection = options.map_or(Selection::Take(None), |it| {
                self.select(it, pod, snapshot, now)
            });
            let at = self.pods.len();
            let is_taken = matches!(selection, Selection::Take(_));
            self.positions.insert(id_of(pod), is_taken.then_some(at));
            match selection {
                Selection::Take(objection) => {
                    if let Some(objection) = objection {
                        overridden.entry(objection).or_default().push(pod.key());
                    }
                    step.notices
                        .extend(self.has_begun.then_some(Notice::Arrived(at)));
                    self.pods.push(TrackedPod {
                        pod: pod.clone(),
                        arrived_late: self.has_begun,
                        ..TrackedPod::default()
                    });
                    if !self.spec.is_shutdown() {
                        self.see_change(at, pod, now);
                    }
                }
                Selection::Skip(skip) => {
                    skipped.entry(skip).or_default().push(pod.key());
                    self.spared.push(Spared::new(pod, skip.reason()));
                }
                Selection::Refuse(objection) => {
                    self.objections.insert(id_of(pod), (objection, pod.key()));
                    self.spared.push(Spared::new(pod, objection.message()));
                }
            }
        }
        let overridden = overridden
            .into_iter()
            .map(|(it, pods)| Notice::Overridden(it, pods));
        let skipped = skipped
            .into_iter()
            .map(|(it, pods)| Notice::Skipped(it, pods));
        step.notices.extend(overridden.chain(skipped));
    }

    fn select(
        &self,
        options: &DrainOptions,
        pod: &Pod,
        snapshot: &Snapshot,
        now: Millis,
    ) -> Selection {
        // A pod that the snapshot lacks may belong to a DaemonSet that it lacks too.
        let is_new_daemon = pod.is_controlled_by("DaemonSet")
            && snapshot
                .pods_on(&pod.node)
                .iter()
                .all(|it| it.meta.uid != pod.meta.uid);
        let now = Timestamp::from_millisecond(now).ok();
        let selection = match is_new_daemon {
            true => options.select(pod, &Snapshot::default(), now),
            false => options.select(pod, snapshot, now),
        };
        match selection {
            Selection::Take(_) if self.has_begun && self.came_back(pod, snapshot) => {
                Selection::Skip(Skip::CameBack)
            }
            selection => selection,
        }
    }

    /// Whether the pod replaces one that this drain evicted, and its successor would land here too.
    fn came_back(&self, pod: &Pod, snapshot: &Snapshot) -> bool {
        let Some(owner) = pod.meta.controller() else {
            return false;
        };
        let template = snapshot.workload_of(pod).map(|workload| &workload.template);
        let passes_cordon = tolerates_cordon(pod)
            || template.is_some_and(|it| it.node == pod.node || it.spec.node_name == pod.node);
        let is_sibling = |it: &&TrackedPod| {
            it.pod
                .meta
                .controller()
                .is_some_and(|it| it.uid == owner.uid)
        };
        self.pods
            .iter()
            .filter(is_sibling)
            .any(|sibling| match passes_cordon {
                true => sibling.first_requested.is_some(),
                false => sibling.arrived_late && sibling.removed.is_some(),
            })
    }

    fn reorder(&mut self, view: &View, step: &mut Step) {
        let pods: Vec<&Pod> = self.pods.iter().map(|it| &it.pod).collect();
        let order = match self.spec.actor {
            Actor::Other(_) => order_by_rank_alone(&pods, &self.spec.policy),
            _ => order(&pods, &view.snapshot.storage, &self.spec.policy),
        };
        let cycles = order.dependencies.cycles.iter();
        step.notices
            .extend(cycles.map(|cycle| Notice::Cycle(cycle.describe(&pods))));
        // A pod that came in spite of the node's taint would come again, so a late one is not left
        // to the kubelet.
        if !self.has_begun
            && let Actor::Agent {
                may_use_kubelet: true,
                fence,
            } = self.spec.actor
        {
            let methods = stop_methods(&order, &pods, fence);
            self.pods
                .iter_mut()
                .zip(methods)
                .for_each(|(it, method)| it.method = method);
        }
        self.switch_order(order);
    }

    fn see_change(&mut self, at: usize, pod: &Pod, now: Millis) {
        let tracked = &mut self.pods[at];
        // The webhook can know of a pod before its cache does, which then seems to have lost it.
        if tracked.removed.is_some() {
            *tracked = TrackedPod {
                pod: pod.clone(),
                is_due: tracked.is_due,
                ..TrackedPod::default()
            };
        }
        if tracked.stage == Stage::Gone {
            return;
        }
        let old = &tracked.pod;
        // A budget passes an unready pod more easily, and an operator frees a pod by its labels.
        let may_go_now =
            (pod.status.ready, &pod.meta.labels) != (old.status.ready, &old.meta.labels);
        if pod.is_terminating() {
            // The kubelet's last delete shows a grace of 0, so only the first one seen counts.
            let seconds = pod.meta.deletion_grace_period_seconds;
            if let (Some(seconds), None, None) = (seconds, tracked.stopped, tracked.outcome) {
                tracked.grace = Some(Grace {
                    seconds: seconds.clamp(0, LONGEST_SECONDS),
                    limited_by: None,
                });
            }
            tracked.stopped.get_or_insert(now);
            tracked.exited = tracked.exited.or(pod.is_finished().then_some(now));
            // A dry run reports what would happen, and has nothing to wait for.
            tracked.stage = if self.spec.is_dry_run() {
                Stage::Gone
            } else {
                Stage::Stopping
            };
        } else if may_go_now && matches!(tracked.stage, Stage::Refused { .. }) {
            tracked.stage = Stage::Refused {
                retry_at: Some(now),
            };
            tracked.refusals = 0;
        }
        // Its phase stays as first seen: a finished pod has no needs, and would lose its place.
        if tracked.pod.meta != pod.meta {
            tracked.pod.meta = pod.meta.clone();
        }
        tracked.pod.status.ready = pod.status.ready;
        tracked.pod.status.start_time = pod.status.start_time;
    }

    fn see_removal(&mut self, at: usize, now: Millis, step: &mut Step) {
        let tracked = &mut self.pods[at];
        if tracked.removed.is_none() {
            tracked.removed = Some(now);
            tracked.stopped.get_or_insert(now);
            tracked.exited.get_or_insert(now);
            if tracked.stage != Stage::Gone {
                tracked.stage = Stage::Releasing;
            }
            step.notices.push(Notice::Removed(at));
        }
    }

    /// For `--skip-wait-for-delete-timeout`. Gives the time at which the next pod is given up.
    pub(super) fn give_up_long_deletions(&mut self, now: Millis) -> Option<Millis> {
        let (options, mut wake) = (self.spec.options()?, None);
        for tracked in self
            .pods
            .iter_mut()
            .filter(|it| it.stage == Stage::Stopping)
        {
            match options.gives_up_at(&tracked.pod) {
                Some(at) if at <= now => {
                    (tracked.outcome, tracked.stage) = (Some(PodOutcome::NotAwaited), Stage::Gone)
                }
                at => wake = wake.into_iter().chain(at).min(),
            }
        }
        wake
    }
}
