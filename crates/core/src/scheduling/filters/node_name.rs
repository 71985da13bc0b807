//! NodeName: a template that names a node can go nowhere else.

use crate::{
    model::{Node, PodSpec},
    scheduling::Misfit,
};

pub fn check(spec: &PodSpec, node: &Node) -> Result<(), Misfit<'static>> {
    if spec.node_name.is_empty() || spec.node_name == node.name() {
        Ok(())
    } else {
        Err(Misfit::NodeName)
    }
}
