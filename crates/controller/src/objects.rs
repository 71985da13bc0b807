//! The controller's own objects in the API. All are called [`NAME`], so that its role can be
//! limited to that name.

use anyhow::{Context, Result};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    coordination::v1::Lease,
    core::v1::{ConfigMap, Secret},
};
use kube::{Resource, api::ApiResource};
use winddown_cluster::{Cluster, ErrorKind, Object};

use crate::{options::NAME, replica::Controller};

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
    for (kind, namespace) in [webhook].into_iter().chain(others) {
        let object = format!("{}/{NAME}", kind.kind.to_lowercase());
        match cluster.object(&kind, namespace, NAME).remove().await {
            Ok(()) => removed.push(object),
            Err(error) if error.kind == ErrorKind::NotFound => {}
            Err(error) => return Err(error).context(format!("cannot delete {object}")),
        }
    }
    Ok(removed)
}
