//! Who stops a pod in the agent's shutdown: the kubelet, or the agent itself.

use crate::{model::Pod, order::Order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopMethod {
    /// The pod is deleted through the API, and the kubelet runs its hooks and unmounts its volumes.
    Kubelet,
    /// The kubelet is fenced, and the containers are stopped through the runtime.
    Runtime,
}

impl Pod {
    /// Whether an exit code of 0 would be taken for success.
    pub fn runs_to_completion(&self) -> bool {
        matches!(self.spec.restart_policy.as_str(), "Never" | "OnFailure")
    }

    /// Whether a controller makes another pod when this one is deleted, and not on this node.
    pub fn is_replaced_elsewhere(&self) -> bool {
        match self.meta.controller() {
            _ if self.is_static() => false,
            Some(owner) if self.runs_to_completion() => owner.kind == "Job",
            Some(owner) => owner.kind != "DaemonSet",
            None => false,
        }
    }
}

/// One for each pod, given a working API and kubelet.
///
/// A kubelet that runs again restarts what was stopped behind its back, so the fence stays from the
/// first pod that needs it. In that pod's phase the kubelet is used only if it has volumes to
/// unmount there.
pub fn means(order: &Order, pods: &[&Pod]) -> Vec<StopMethod> {
    let suits_kubelet =
        |&at: &usize| pods[at].is_replaced_elsewhere() && !pods[at].runs_to_completion();
    let mut means = vec![StopMethod::Runtime; pods.len()];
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
                .for_each(|at| means[at] = StopMethod::Kubelet);
        }
        if is_mixed {
            break;
        }
    }
    means
}
