//! NodeAffinity: `nodeSelector` and the required node affinity.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/nodeaffinity/node_affinity.go#L218-L239>

use crate::{
    model::{Node, PodSpec},
    scheduling::FilterFailure,
};

pub fn check(spec: &PodSpec, node: &Node) -> Result<(), FilterFailure<'static>> {
    if spec.selects_node(node) {
        Ok(())
    } else {
        Err(FilterFailure::NodeAffinity)
    }
}
