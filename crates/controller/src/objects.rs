//! The controller's own objects in the API. All are called [`NAME`], so that its role can be
//! limited to that name.

use anyhow::{Context, Result};
use http::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use winddown_cluster::{Cluster, ErrorKind};

use crate::{Controller, NAME};

#[derive(Clone, Copy, PartialEq)]
pub enum Own {
    Webhook,
    Secret,
    Progress,
    Lease,
}

impl Own {
    fn type_name(self) -> (&'static str, &'static str) {
        match self {
            Self::Webhook => (
                "admissionregistration.k8s.io/v1",
                "ValidatingWebhookConfiguration",
            ),
            Self::Secret => ("v1", "Secret"),
            Self::Progress => ("v1", "ConfigMap"),
            Self::Lease => ("coordination.k8s.io/v1", "Lease"),
        }
    }

    fn path(self, namespace: &str, name: &str) -> String {
        let (version, kind) = self.type_name();
        let root = if version.contains('/') { "apis" } else { "api" };
        let scope = if self == Self::Webhook {
            String::new()
        } else {
            format!("namespaces/{namespace}/")
        };
        format!("/{root}/{version}/{scope}{}s/{name}", kind.to_lowercase())
    }
}

impl Controller {
    pub async fn get<T: DeserializeOwned>(&self, own: Own, name: &str) -> Result<Option<T>> {
        match self
            .cluster
            .send(
                Method::GET,
                &own.path(&self.namespace, name),
                "application/json",
                &Value::Null,
            )
            .await
        {
            Err(fault) if fault.kind == ErrorKind::NotFound => Ok(None),
            reply => Ok(Some(serde_json::from_str(&reply?)?)),
        }
    }

    /// Sets these fields, and creates the object if need be.
    pub async fn apply(&self, own: Own, fields: Value) -> Result<()> {
        let query = "&force=true";
        self.write(
            own,
            Method::PATCH,
            query,
            "application/apply-patch+yaml",
            fields,
        )
        .await
    }

    pub async fn merge(&self, own: Own, fields: Value) -> Result<()> {
        self.write(
            own,
            Method::PATCH,
            "",
            "application/merge-patch+json",
            fields,
        )
        .await
    }

    /// Fails if the object has changed since it was read.
    pub async fn replace(&self, own: Own, object: Value) -> Result<()> {
        self.write(own, Method::PUT, "", "application/json", object)
            .await
    }

    async fn write(
        &self,
        own: Own,
        method: Method,
        query: &str,
        media_type: &str,
        mut object: Value,
    ) -> Result<()> {
        let (version, kind) = own.type_name();
        (
            object["apiVersion"],
            object["kind"],
            object["metadata"]["name"],
        ) = (json!(version), json!(kind), json!(NAME));
        let path = format!(
            "{}?fieldManager={NAME}{query}",
            own.path(&self.namespace, NAME)
        );
        self.cluster
            .send(method, &path, media_type, &object)
            .await?;
        Ok(())
    }
}

pub async fn remove_all(cluster: &Cluster, namespace: &str) -> Result<Vec<String>> {
    let mut removed = Vec::new();
    for own in [Own::Webhook, Own::Secret, Own::Progress, Own::Lease] {
        let object = format!("{}/{NAME}", own.type_name().1.to_lowercase());
        match cluster
            .send(
                Method::DELETE,
                &own.path(namespace, NAME),
                "application/json",
                &Value::Null,
            )
            .await
        {
            Err(fault) if fault.kind == ErrorKind::NotFound => {}
            reply => removed.push(
                reply
                    .map(|_| object.clone())
                    .with_context(|| format!("cannot delete {object}"))?,
            ),
        }
    }
    Ok(removed)
}
