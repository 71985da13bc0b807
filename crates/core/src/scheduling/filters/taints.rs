//! TaintToleration: each `NoSchedule` and `NoExecute` taint needs a toleration.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/tainttoleration/taint_toleration.go#L119-L132>

use crate::{
    model::{Node, PodSpec},
    scheduling::FilterFailure,
};

pub fn check<'a>(spec: &PodSpec, node: &'a Node) -> Result<(), FilterFailure<'a>> {
    let untolerated = node
        .taints
        .iter()
        .find(|taint| taint.keeps_pods_off() && !spec.tolerates(taint));
    untolerated.map_or(Ok(()), |taint| Err(FilterFailure::Taint(taint)))
}
