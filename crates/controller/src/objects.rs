//! The controller's own objects in the API. Their names are fixed, so that its role can be
//! limited to them.

use anyhow::{Context, Result};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    coordination::v1::Lease,
    core::v1::{ConfigMap, Secret},
};
use kube::{Resource, api::ApiResource};
use winddown_cluster::{Cluster, ErrorKind, Object};

use crate::{options::NAME, replica::Controller};

/// In each of the two rings of ConfigMaps that hold the records of stops.
pub const PAGES: usize = 4;

pub fn page_name(position: usize) -> String {
    format!("winddown-stops-{position}")
}

pub fn kind<K: Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

pub fn webhook_kind(is_mutating: bool) -> ApiResource {
    match is_mutating {
        true => kind::<MutatingWebhookConfiguration>(),
        false => kind::<ValidatingWebhookConfiguration>(),
    }
}

impl Controller {
    /// In its own namespace.
    pub fn object<'a, K: Resource<DynamicType = ()>>(&'a self, name: &'a str) -> Object<'a> {
        self.cluster.object(&kind::<K>(), &self.namespace, name)
    }
}

pub async fn remove_all(
    cluster: &Cluster,
    namespace: &str,
    is_mutating: bool,
) -> Result<Vec<String>> {
    let webhook = (webhook_kind(is_mutating), "");
    let others = [kind::<Secret>(), kind::<ConfigMap>(), kind::<Lease>()].map(|it| (it, namespace));
    let mut removed = Vec::new();
    let own = [webhook]
        .into_iter()
        .chain(others)
        .map(|(kind, namespace)| (kind, namespace, NAME.to_owned()));
    let pages = (0..2 * PAGES).map(|at| (kind::<ConfigMap>(), namespace, page_name(at)));
    for (kind, namespace, name) in own.chain(pages) {
        let object = format!("{}/{name}", kind.kind.to_lowercase());
        match cluster.object(&kind, namespace, &name).remove().await {
            Ok(()) => removed.push(object),
            // An older role has no right to the pages, and so has made none.
            Err(error)
                if error.kind == ErrorKind::NotFound
                    || error.kind == ErrorKind::Forbidden && name != NAME => {}
            Err(error) => return Err(error).context(format!("cannot delete {object}")),
        }
    }
    Ok(removed)
}
