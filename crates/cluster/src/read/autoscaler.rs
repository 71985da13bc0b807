//! cluster-autoscaler's status, which tells whether it runs and how far it may grow.

use winddown_core::model::{AUTOSCALER_STATUS_NAME, ApiKind, ListFailure};
use winddown_input::{InputError, Loader};

use crate::Cluster;

/// It is written in the autoscaler's own namespace, which is nearly always kube-system.
pub(super) async fn read(cluster: &Cluster, loader: &mut Loader) -> Result<(), InputError> {
    let paths = ["", "/namespaces/kube-system"].map(|scope| {
        format!("/api/v1{scope}/configmaps?fieldSelector=metadata.name%3D{AUTOSCALER_STATUS_NAME}")
    });
    let mut failure = ListFailure::Forbidden;
    for path in paths {
        match cluster.get(&path).await {
            Ok(text) => return loader.read_page("/api/v1/configmaps", &text),
            Err(error) if error.code == Some(403) => {}
            Err(error) => failure = ListFailure::ServerError(error.message),
        }
    }
    if loader.has_node_with_provider_id() {
        loader.note_not_listed(&[ApiKind::CONFIG_MAP], failure);
    }
    Ok(())
}
