//! TaintToleration: each `NoSchedule` and `NoExecute` taint needs a toleration.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/tainttoleration/taint_toleration.go#L119-L132>

use crate::{
    model::{CORDON_TAINT, PodSpec},
    scheduling::{FilterFailure, cluster::NodeState},
};

pub fn check<'a>(spec: &PodSpec, state: &NodeState<'a>) -> Result<(), FilterFailure<'a>> {
    let is_uncordoned = state.node.unschedulable && !state.cordoned;
    let untolerated = (state.node.taints.iter())
        .filter(|taint| !(is_uncordoned && taint.key == CORDON_TAINT))
        .find(|taint| taint.keeps_pods_off() && !spec.tolerates(taint));
    untolerated.map_or(Ok(()), |taint| Err(FilterFailure::Taint(taint)))
}
