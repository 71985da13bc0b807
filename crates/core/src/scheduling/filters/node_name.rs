//! NodeName: a template that names a node can go nowhere else.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/nodename/node_name.go#L79-L90>

use crate::{
    model::{Node, PodSpec},
    scheduling::FilterFailure,
};

pub fn check(spec: &PodSpec, node: &Node) -> Result<(), FilterFailure<'static>> {
    if spec.node_name.is_empty() || spec.node_name == node.name() {
        Ok(())
    } else {
        Err(FilterFailure::NodeName)
    }
}
