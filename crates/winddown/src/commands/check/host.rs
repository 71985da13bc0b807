//! `check --host`

use std::{path::Path, sync::Arc};

use anyhow::Result;
use winddown_core::model::{Assumption, Snapshot};
use winddown_input::{Loader, host::ReadHost};

use crate::input::InputFlags;

pub fn read(loader: &mut Loader, root: &Path, input: &InputFlags) -> Result<ReadHost> {
    let found = tokio::runtime::Runtime::new()?
        .block_on(loader.read_host(root, input.static_pods.is_none()))?;
    if let Some(folder) = input.static_pods.as_ref().filter(|_| input.is_live()) {
        loader.read_static_pods(folder)?;
    }
    Ok(found)
}

/// logind's limit says nothing about the other nodes of a dump, so their settings are left out.
pub fn snapshot(loader: Loader, node: &str, input: &InputFlags) -> Result<Snapshot> {
    let nodes = [node.to_owned()];
    let mut snapshot = loader.into_snapshot(&input.options(&nodes))?;
    let node = snapshot.select_nodes(&nodes)?[0].clone();
    let others = snapshot
        .nodes
        .iter_mut()
        .filter(|it| it.name() != node.name());
    others.for_each(|it| it.kubelet = None);
    snapshot.kubelets.retain(|it| {
        node.kubelet
            .as_ref()
            .is_some_and(|own| Arc::ptr_eq(own, it))
    });
    snapshot
        .assumptions
        .retain(|it| !matches!(it, Assumption::NoNodeNamed { .. }));
    Ok(snapshot)
}
