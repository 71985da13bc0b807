//! What becomes of a pod if nobody helps: whether an unready one turns Ready, and when one ends.

use crate::model::{LONGEST_SECONDS, Node, Pod, PodPhase, Snapshot, Text, Timestamp};

/// A pod that has been unready for longer needs repair.
const BLIP_SECONDS: i64 = 120;
/// An image can take long to pull. This is a Deployment's default `progressDeadlineSeconds`.
const START_SECONDS: i64 = 600;
/// What the kubelet and Kubernetes' own finalizers may take after a pod's grace.
const CLEANUP_SECONDS: i64 = 60;
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/plugin/pkg/admission/defaulttolerationseconds/admission.go>
const UNREACHABLE_TOLERATION_SECONDS: i64 = 300;
const OWN_FINALIZERS: [&str; 3] = [
    "batch.kubernetes.io/job-tracking",
    "foregroundDeletion",
    "orphan",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Recovery {
    Expected,
    /// It has only just failed, and shows a fault.
    Doubtful,
    NeedsRepair,
}

#[derive(Clone, Copy)]
pub(super) struct Outlook<'a> {
    pub snapshot: &'a Snapshot,
    /// When the cluster was read or, for files that do not say, when the plan is made.
    pub now: Option<Timestamp>,
    /// The cluster was read no earlier than this.
    read_after: Option<Timestamp>,
}

fn seconds_between(then: Option<Timestamp>, now: Option<Timestamp>) -> Option<i64> {
    Some(now?.as_second() - then?.as_second())
}

fn unready_since(pod: &Pod) -> Option<Timestamp> {
    let status = &pod.status;
    status
        .unready_since
        .or(status.start_time)
        .or(pod.meta.creation_timestamp)
}

/// How long its startup probes give a pod that has never been Ready.
fn startup_seconds(pod: &Pod) -> i64 {
    let status = &pod.status;
    let was_ready = seconds_between(status.start_time, status.unready_since) > Some(BLIP_SECONDS);
    let probes = pod
        .spec
        .running_containers()
        .filter_map(|it| it.startup_probe.as_ref());
    let longest = probes.map(|it| it.longest_seconds()).max();
    longest
        .filter(|_| !was_ready && status.restarts == 0)
        .unwrap_or(0)
}

/// Those that some other controller has to remove.
pub(super) fn foreign_finalizers(pod: &Pod) -> impl Iterator<Item = &Text> {
    let all = pod.meta.finalizers.iter();
    all.filter(|it| !OWN_FINALIZERS.contains(&it.as_str()))
}

impl<'a> Outlook<'a> {
    pub fn new(snapshot: &'a Snapshot, now: Option<Timestamp>) -> Self {
        let times = |pod: &Pod| unready_since(pod).max(pod.status.ready_since);
        let latest = || snapshot.pods.iter().filter_map(times).max();
        Self {
            snapshot,
            now: snapshot.taken_at.or(now),
            read_after: snapshot.taken_at.or_else(latest),
        }
    }

    /// At the least. A file's age is not the pod's, so the present time is of no use.
    pub fn pending_seconds(self, pod: &Pod) -> Option<i64> {
        seconds_between(unready_since(pod), self.read_after)
    }

    /// It registered moments ago, and its kubelet has yet to report it Ready.
    pub fn is_joining(self, node: &Node) -> bool {
        let age = seconds_between(node.meta.creation_timestamp, self.now);
        node.has_taint("node.kubernetes.io/not-ready")
            && !node.unschedulable
            && age.is_some_and(|it| it < BLIP_SECONDS)
    }

    /// The scheduler has refused it for so long that it must see something that the plan does not.
    pub fn is_long_unschedulable(self, pod: &Pod) -> bool {
        self.pending_seconds(pod) >= Some(BLIP_SECONDS)
    }

    /// For a pod that has a node and is not Ready.
    pub fn recovery_of(self, pod: &Pod) -> Recovery {
        let is_pending = pod.status.phase == PodPhase::Pending;
        let seconds = match is_pending {
            true => self.pending_seconds(pod),
            false => seconds_between(unready_since(pod), self.now),
        };
        let shows_no_fault = matches!(
            &*pod.status.waiting_reason,
            "" | "ContainerCreating" | "PodInitializing"
        ) && !self.node_of(pod).is_some_and(|it| it.unreachable);
        match seconds {
            None | Some(..START_SECONDS) if is_pending && shows_no_fault => Recovery::Expected,
            Some(seconds) if shows_no_fault && seconds < startup_seconds(pod) => Recovery::Expected,
            Some(..BLIP_SECONDS) if shows_no_fault => Recovery::Expected,
            Some(..BLIP_SECONDS) => Recovery::Doubtful,
            _ => Recovery::NeedsRepair,
        }
    }

    fn node_of(self, pod: &Pod) -> Option<&'a Node> {
        self.snapshot.node(&pod.node)
    }

    pub fn is_held_by_finalizer(self, pod: &Pod) -> bool {
        // The kubelet sets the grace to 0 when it is done with the pod.
        let overdue = seconds_between(pod.meta.deletion_timestamp, self.now);
        let is_over = overdue >= Some(0) || pod.meta.deletion_grace_period_seconds == Some(0);
        is_over && foreign_finalizers(pod).next().is_some()
            || overdue >= Some(CLEANUP_SECONDS) && !pod.meta.finalizers.is_empty()
    }

    /// It should have gone long ago.
    pub fn is_overdue(self, pod: &Pod) -> bool {
        seconds_between(pod.meta.deletion_timestamp, self.snapshot.taken_at)
            >= Some(CLEANUP_SECONDS)
    }

    /// How long a terminating pod still takes. `None` if it is stuck.
    pub fn seconds_to_go(self, pod: &Pod) -> Option<i64> {
        let is_stuck = self.is_held_by_finalizer(pod)
            || self.is_overdue(pod)
            || self.node_of(pod).is_some_and(|it| it.unreachable);
        let left = seconds_between(self.snapshot.taken_at, pod.meta.deletion_timestamp);
        (!is_stuck).then(|| {
            left.unwrap_or(pod.grace_seconds())
                .clamp(0, LONGEST_SECONDS)
        })
    }

    /// How long it is until `activeDeadlineSeconds` end the pod, its own or its Job's.
    pub fn seconds_to_deadline(self, pod: &Pod) -> Option<i64> {
        let age = seconds_between(pod.status.start_time, self.now).unwrap_or(0);
        let own = pod
            .spec
            .active_deadline_seconds
            .map(|it| it.saturating_sub(age));
        let job = pod
            .is_controlled_by("Job")
            .then(|| self.snapshot.workload_of(pod));
        let of_job = job.flatten().and_then(|job| {
            let allowed = job.strategy.active_deadline_seconds?;
            let began = job.progress.start_time.or(pod.status.start_time);
            Some(allowed.saturating_sub(seconds_between(began, self.now).unwrap_or(0)))
        });
        let seconds = own.into_iter().chain(of_job).min()?;
        Some(seconds.clamp(0, LONGEST_SECONDS))
    }

    /// How long it is until Kubernetes deletes a pod because its node is unreachable. A pod that
    /// has stayed for twice the default time must have a toleration of its own.
    pub fn seconds_to_taint_eviction(self, pod: &Pod) -> Option<i64> {
        let node = self.node_of(pod).filter(|it| it.unreachable)?;
        let is_tainted = node.taints.iter().any(|it| it.effect == "NoExecute");
        let waited = self
            .pending_seconds(pod)
            .filter(|_| !pod.status.ready)
            .unwrap_or(0);
        (is_tainted && waited < 2 * UNREACHABLE_TOLERATION_SECONDS)
            .then(|| (UNREACHABLE_TOLERATION_SECONDS - waited).max(0))
    }
}
