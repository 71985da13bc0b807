//! NodeAffinity: `nodeSelector` and the required node affinity.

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
