//! NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/nodeunschedulable/node_unschedulable.go#L142-L160>

use crate::{
    model::{CORDON_TAINT, PodSpec, Taint},
    scheduling::{FilterFailure, cluster::NodeState},
};

pub fn check(spec: &PodSpec, state: &NodeState) -> Result<(), FilterFailure<'static>> {
    let kept_off = state.cordoned && !spec.tolerates(&Taint::new(CORDON_TAINT, "NoSchedule"));
    if kept_off {
        Err(FilterFailure::Cordoned)
    } else {
        Ok(())
    }
}
