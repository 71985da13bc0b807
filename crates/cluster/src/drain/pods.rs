//! What the watch says of the node's pods: who is there, who arrives, who stops and who has gone.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use winddown_core::{
    model::{LONGEST_SECONDS, Pod, Snapshot, Text, Timestamp},
    order::{self, Grace, PodOutcome, Selection, Skip, Stage},
    plan::Spared,
    wording::some_of,
};

use super::{
    Progress,
    node::{NodeDrain, Taken},
};

const CAME_BACK: &str = "its controller puts it back on this node in spite of the cordon";

impl NodeDrain<'_> {
    pub(super) fn see_all(&mut self, pods: Vec<Pod>) {
        let listed: FxHashSet<&Text> = pods.iter().map(|pod| &pod.meta.uid).collect();
        let missing: Vec<Text> = self
            .present
            .keys()
            .filter(|uid| !listed.contains(uid))
            .cloned()
            .collect();
        missing.iter().for_each(|uid| self.see_removal(uid));
        self.see(pods);
    }

    pub(super) fn see(&mut self, pods: impl IntoIterator<Item = Pod>) {
        let (known, mut changed, mut warnings) =
            (self.taken.len(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for pod in pods {
            let position = match self.present.get(&pod.meta.uid) {
                Some((position, _)) => *position,
                None => self.admit(&pod, |warning| {
                    warnings.entry(warning).or_default().push(pod.key())
                }),
            };
            changed.extend(position.map(|at| (at, pod.clone())));
            self.present.insert(pod.meta.uid.clone(), (position, pod));
        }
        for (warning, pods) in warnings {
            self.warn(format!("{warning}: {}", some_of(pods)));
        }
        if self.taken.len() > known {
            self.reorder();
            self.watch_volumes_of(known..self.taken.len());
        }
        changed
            .into_iter()
            .for_each(|(at, pod)| self.see_change(at, pod));
    }

    /// Gives the pod's position if the drain takes it.
    fn admit(&mut self, pod: &Pod, mut warn: impl FnMut(String)) -> Option<usize> {
        // A pod that the snapshot lacks may belong to a DaemonSet that it lacks too.
        let (snapshot, nothing) = (self.drain.snapshot, Snapshot::default());
        let is_known = snapshot
            .pods_on(self.name)
            .iter()
            .any(|known| known.meta.uid == pod.meta.uid);
        let selection = self.drain.options.select(
            pod,
            if is_known { snapshot } else { &nothing },
            Some(Timestamp::now()),
        );
        let reason = match selection {
            Selection::Take(_) if self.listed && self.came_back(pod) => {
                warn("leaving pods that come back to the node when they are evicted".to_owned());
                CAME_BACK.to_owned()
            }
            Selection::Take(overridden) => {
                overridden
                    .into_iter()
                    .for_each(|objection| warn(format!("deleting {}", objection.subject())));
                if self.listed {
                    self.report(Progress::Pod(&format!(
                        "{} arrived during the drain",
                        pod.key()
                    )));
                }
                self.taken.push(Taken::new(pod.clone(), self.listed));
                return Some(self.taken.len() - 1);
            }
            Selection::Skip(skip) => {
                if skip == Skip::DaemonSet {
                    warn("ignoring DaemonSet-managed Pods".to_owned());
                }
                skip.reason().to_owned()
            }
            Selection::Refuse(objection) => {
                self.objections
                    .entry(objection)
                    .or_default()
                    .push(pod.key());
                objection.message()
            }
        };
        self.spared.push(Spared::new(pod, reason));
        None
    }

    /// Evicting such a replacement would only bring the next one, for ever.
    fn came_back(&self, pod: &Pod) -> bool {
        let Some(owner) = pod.meta.controller() else {
            return false;
        };
        let mut siblings = self.taken.iter().filter(|it| {
            it.pod
                .meta
                .controller()
                .is_some_and(|it| it.uid == owner.uid)
        });
        let template = self
            .drain
            .snapshot
            .workload_of(pod)
            .map(|workload| &workload.template);
        let passes_cordon = order::tolerates_cordon(pod)
            || template.is_some_and(|template| {
                template.node == self.name || template.spec.node_name == self.name
            });
        siblings.any(|it| {
            if passes_cordon {
                it.first_asked.is_some()
            } else {
                it.arrived_late && it.removed.is_some()
            }
        })
    }

    fn reorder(&mut self) {
        let pods: Vec<&Pod> = self.taken.iter().map(|taken| &taken.pod).collect();
        let order = order::order(
            &pods,
            &self.drain.snapshot.storage,
            &self.state.order().policy,
        );
        let cycles: Vec<String> = order
            .dependencies
            .cycles
            .iter()
            .map(|cycle| cycle.describe(&pods))
            .collect();
        self.state.extend(order);
        cycles.into_iter().for_each(|cycle| self.warn(cycle));
    }

    fn see_change(&mut self, at: usize, pod: Pod) {
        let now = self.now();
        let taken = &mut self.taken[at];
        // A budget passes an unready pod more easily, and an operator frees a pod by changing its
        // labels.
        let may_go_now = (pod.status.ready, &pod.meta.labels)
            != (taken.pod.status.ready, &taken.pod.meta.labels);
        if pod.is_terminating() {
            // The kubelet's last delete shows a grace of 0, so only the first one seen counts.
            let seconds = pod
                .meta
                .deletion_grace_period_seconds
                .filter(|_| taken.stopped.is_none());
            let asked = taken.grace.filter(|_| taken.means.is_some());
            let given = seconds.map(|seconds| Grace {
                seconds: seconds.clamp(0, LONGEST_SECONDS),
                limited_by: None,
            });
            taken.grace = asked.or(given).or(taken.grace);
            taken.stopped.get_or_insert(now);
            taken.exited = taken.exited.or(pod.is_finished().then_some(now));
            self.state.observe(at, Stage::Stopping);
        } else if may_go_now && matches!(self.state.stage(at), Stage::Refused { .. }) {
            self.state.observe(at, Stage::Waiting);
        }
        // It keeps its place in the order, which a finished pod would lose with its needs.
        (taken.pod.meta, taken.pod.status.ready) = (pod.meta, pod.status.ready);
    }

    pub(super) fn see_removal(&mut self, uid: &Text) {
        let Some((position, pod)) = self.present.remove(uid) else {
            return;
        };
        let Some(at) = position else {
            let key = pod.key();
            self.objections
                .values_mut()
                .for_each(|pods| pods.retain(|other| *other != key));
            return self.objections.retain(|_, pods| !pods.is_empty());
        };
        let now = self.now();
        let taken = &mut self.taken[at];
        taken.removed = Some(now);
        let used = *taken.exited.get_or_insert(now) - *taken.stopped.get_or_insert(now);
        self.report(Progress::Pod(&format!(
            "{} has gone after {:.1} s",
            pod.key(),
            used as f64 / 1000.0
        )));
        self.state.observe(at, Stage::Releasing);
    }

    /// For `--skip-wait-for-delete-timeout`.
    pub(super) fn give_up_long_deletions(&mut self) {
        let now = Timestamp::now();
        for (at, taken) in self.taken.iter_mut().enumerate() {
            if self.state.stage(at) == Stage::Stopping
                && self.drain.options.is_long_deleted(&taken.pod, now)
            {
                taken.means = Some(PodOutcome::NotAwaited);
                self.state.observe(at, Stage::Gone);
            }
        }
    }
}

impl Taken {
    fn new(pod: Pod, arrived_late: bool) -> Self {
        let (grace, means, refused) = (None, None, None);
        let (first_asked, stopped, exited, removed) = (None, None, None, None);
        Self {
            pod,
            arrived_late,
            grace,
            means,
            first_asked,
            stopped,
            exited,
            removed,
            refused,
            stalled: false,
        }
    }
}
