//! NodeAffinity: `nodeSelector` and the required node affinity.

use crate::{
    model::{Node, PodSpec},
    scheduling::Misfit,
};

pub fn check(spec: &PodSpec, node: &Node) -> Result<(), Misfit<'static>> {
    if spec.selects_node(node) {
        Ok(())
    } else {
        Err(Misfit::NodeAffinity)
    }
}
