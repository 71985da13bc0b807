//! NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon.

use crate::{
    model::{PodSpec, Taint},
    scheduling::{FilterFailure, cluster::NodeState},
};

pub fn check(spec: &PodSpec, state: &NodeState) -> Result<(), FilterFailure<'static>> {
    let kept_off = state.cordoned
        && !spec.tolerates(&Taint::new(
            "node.kubernetes.io/unschedulable",
            "NoSchedule",
        ));
    if kept_off {
        Err(FilterFailure::Cordoned)
    } else {
        Ok(())
    }
}
