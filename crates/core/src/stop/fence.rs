//! In a shutdown: who stops each pod, and when the kubelet is fenced.

use super::{Action, Actor, PodOutcome, Request, Stage, State, Step, TrackedPod};
use crate::{
    model::{Millis, Pod},
    order::{Member, Order},
    providers::Role,
};

/// How the kubelet is kept from starting again what the agent has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FenceKind {
    /// The runtime refuses to create the containers, and the kubelet goes on with all else.
    Nri,
    Pause,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StopMethod {
    /// The pod is deleted or failed through the API, and the kubelet runs its hooks and unmounts its
    /// volumes.
    Kubelet,
    /// The kubelet is fenced, and the containers are stopped through the runtime.
    #[default]
    Runtime,
}

/// How far a pod's stop has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StopStage {
    /// Nobody is stopping it.
    #[default]
    Running,
    Stopping,
    Exited,
    /// Its volumes are unmounted, or flushed.
    Released,
    /// Its network is torn down, the Node lists none of its volumes as in use, and the API has been told.
    Settled,
}

const API_ROLES: [Role; 2] = [Role::ApiPath, Role::ApiServer];

/// One for each pod, given a working API and kubelet.
pub fn stop_methods(order: &Order, pods: &[&Pod], fence: FenceKind) -> Vec<StopMethod> {
    match fence {
        FenceKind::Nri => methods_beside_kubelet(order, pods),
        FenceKind::Pause => methods_until_pause(order, pods),
    }
}

/// The kubelet stops each pod that is not to run here again, for as long as there is an API.
fn methods_beside_kubelet(order: &Order, pods: &[&Pod]) -> Vec<StopMethod> {
    let api_phase = (0..order.phases.len()).find(|&it| order.provides(it, &API_ROLES));
    let method = |(pod, member): (&&Pod, &Member)| match pod.ends_with_shutdown()
        && api_phase.is_none_or(|it| member.phase < it)
    {
        true => StopMethod::Kubelet,
        false => StopMethod::Runtime,
    };
    pods.iter().zip(&order.members).map(method).collect()
}

/// A kubelet that runs again restarts what was stopped behind its back, so the pause lasts from the
/// first pod that needs it. In that pod's phase the kubelet is used only if it has volumes to
/// unmount there.
fn methods_until_pause(order: &Order, pods: &[&Pod]) -> Vec<StopMethod> {
    let suits_kubelet =
        |&at: &usize| pods[at].is_replaced_elsewhere() && !pods[at].runs_to_completion();
    let mut methods = vec![StopMethod::Runtime; pods.len()];
    for phase in &order.phases {
        let suited: Vec<usize> = phase.pods.iter().copied().filter(suits_kubelet).collect();
        let is_mixed = suited.len() < phase.pods.len();
        if !is_mixed
            || suited
                .iter()
                .any(|&at| pods[at].spec.has_external_volumes())
        {
            suited
                .into_iter()
                .for_each(|at| methods[at] = StopMethod::Kubelet);
        }
        if is_mixed {
            break;
        }
    }
    methods
}

impl State {
    /// Gives the time at which the fence has to go up, if it is waiting.
    pub(super) fn stop_for_shutdown(&mut self, now: Millis, step: &mut Step) -> Option<Millis> {
        let (mut by_runtime, mut is_urgent) = (Vec::new(), self.is_fenced);
        for at in self.positions_where(|it| it.is_due && it.stop_stage == StopStage::Running) {
            let mut request = self.request(at, now);
            if let Some(grace) = self.pods[at].grace {
                // The kubelet has failed at it. That must cost the pod none of its grace.
                (request.grace, is_urgent) = (grace, true);
            } else if self.pods[at].method == StopMethod::Kubelet && !self.is_fenced {
                self.begin_stop(Action::Delete, request, now, step);
                continue;
            }
            by_runtime.push(request);
        }
        let Some(longest) = by_runtime.iter().map(|it| it.grace.seconds).max() else {
            // Even with every pod gone, a kubelet could start more before the machine goes down.
            if self.is_over() && !self.pods.iter().any(TrackedPod::is_with_kubelet) {
                self.raise_fence(step);
            }
            return None;
        };
        // The fence waits for the kubelet's share of the phase, for as long as no other pod loses
        // grace by it.
        let kept = (longest + self.spec.policy.margin_seconds) * 1000;
        let fence_by = self.phase_limit().map_or(now, |limit| limit - kept);
        let pauses = matches!(
            self.spec.actor,
            Actor::Agent {
                fence: FenceKind::Pause,
                ..
            }
        );
        if pauses
            && !is_urgent
            && now < fence_by
            && self.pods.iter().any(TrackedPod::is_with_kubelet)
        {
            return Some(fence_by);
        } else if pauses || is_urgent {
            self.raise_fence(step);
        }
        for request in by_runtime {
            self.pods[request.pod].method = StopMethod::Runtime;
            self.begin_stop(Action::StopContainers, request, now, step);
        }
        None
    }

    fn begin_stop(
        &mut self,
        action: fn(Request) -> Action,
        request: Request,
        now: Millis,
        step: &mut Step,
    ) {
        // A pod that was started again holds up no phase.
        if self.pods[request.pod].stage != Stage::Gone {
            self.note_request(request, PodOutcome::Deleted, now);
        }
        self.pods[request.pod].stop_stage = StopStage::Stopping;
        step.actions.push(action(request));
    }

    fn raise_fence(&mut self, step: &mut Step) {
        if !std::mem::replace(&mut self.is_fenced, true) {
            step.actions.push(Action::Fence);
        }
    }

    pub(super) fn hand_to_runtime(&mut self, at: usize) {
        let tracked = &mut self.pods[at];
        (tracked.method, tracked.stop_stage) = (StopMethod::Runtime, StopStage::Running);
    }

    pub(super) fn note_stop_stage(&mut self, at: usize, stage: StopStage) {
        let tracked = &mut self.pods[at];
        tracked.stop_stage = stage;
        if tracked.stage != Stage::Gone {
            tracked.stage = Stage::Releasing;
        }
    }

    /// Statuses and network teardowns go on behind the next phase, unless that phase stops what
    /// they need.
    pub(super) fn end_settled_stops(&mut self) {
        let needed = [Role::Cni, Role::ApiPath, Role::ApiServer];
        let is_last_chance = self
            .phase()
            .is_some_and(|it| self.order.provides(it + 1, &needed));
        let unsettled = [StopStage::Exited, StopStage::Released];
        if !(is_last_chance
            && self
                .pods
                .iter()
                .any(|it| unsettled.contains(&it.stop_stage)))
        {
            let released = self
                .pods
                .iter_mut()
                .filter(|it| it.stop_stage >= StopStage::Released);
            released.for_each(|it| it.stage = Stage::Gone);
        }
    }

    pub(super) fn leave_api_for(&self, phase: usize, step: &mut Step) {
        if self.spec.is_shutdown() && self.order.provides(phase, &API_ROLES) {
            step.actions.push(Action::LeaveApi);
        }
    }
}

impl TrackedPod {
    /// The kubelet is stopping it, or has yet to unmount its volumes or to report that.
    fn is_with_kubelet(&self) -> bool {
        let last = if self.pod.spec.has_external_volumes() {
            StopStage::Released
        } else {
            StopStage::Exited
        };
        self.method == StopMethod::Kubelet
            && (StopStage::Stopping..=last).contains(&self.stop_stage)
    }
}
