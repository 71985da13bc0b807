//! Sends one request. None is retried here: the caller knows how long it can wait.

use std::{sync::Arc, time::Duration};

use http::Request;
use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject, GetParams, GroupVersionKind},
};
use serde::de::DeserializeOwned;
use winddown_core::stop::ErrorKind;
use winddown_input::{Converter, Kind};

use crate::ApiError;

/// A webhook may take 30 s.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);

/// Cheap to clone.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: Client,
    pub(crate) converter: Arc<Converter>,
    timeout: Duration,
}

/// One object of the API, which need not exist.
pub struct Object<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) collection: kube::core::Request,
    pub(crate) name: &'a str,
}

pub fn resource_of(kind: Kind) -> ApiResource {
    let version = kind.api_version().rsplit('/').next().unwrap_or_default();
    let name = GroupVersionKind::gvk(kind.group(), version, kind.name());
    ApiResource::from_gvk_with_plural(&name, kind.plural())
}

impl Cluster {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            converter: Arc::default(),
            timeout: REQUEST_TIMEOUT,
        }
    }

    /// The same connection, giving up on each request after this long.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            timeout,
            ..self.clone()
        }
    }

    pub(crate) fn with_client(&self, client: Client) -> Self {
        Self {
            client,
            ..self.clone()
        }
    }

    /// Frees what no watched object uses any more.
    pub fn forget_unused(&self) {
        self.converter.forget_unused();
    }

    /// It retries nothing by itself.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The namespace is empty for a kind that has none.
    pub fn object<'a>(&'a self, kind: &ApiResource, namespace: &str, name: &'a str) -> Object<'a> {
        let path = DynamicObject::url_path(kind, Some(namespace).filter(|it| !it.is_empty()));
        Object {
            cluster: self,
            collection: kube::core::Request::new(path),
            name,
        }
    }

    pub fn node<'a>(&'a self, name: &'a str) -> Object<'a> {
        self.object(&resource_of(Kind::Node), "", name)
    }

    pub fn pod<'a>(&'a self, namespace: &str, name: &'a str) -> Object<'a> {
        self.object(&resource_of(Kind::Pod), namespace, name)
    }

    /// Gives the answer's text.
    pub async fn get(&self, path: &str) -> Result<String, ApiError> {
        self.request(Request::get(path).body(Vec::new())).await
    }

    /// Sends a request that kube has built, and gives the answer's text.
    pub async fn request(
        &self,
        request: Result<Request<Vec<u8>>, impl ToString>,
    ) -> Result<String, ApiError> {
        let reply = self
            .client
            .request_text(request.map_err(ApiError::unanswered)?);
        let silence = |_| {
            ApiError::unanswered(format!(
                "cannot reach the API server: no answer within {:?}",
                self.timeout
            ))
        };
        Ok(tokio::time::timeout(self.timeout, reply)
            .await
            .map_err(silence)??)
    }
}

impl Object<'_> {
    pub async fn json(&self) -> Result<String, ApiError> {
        self.cluster
            .request(self.collection.get(self.name, &GetParams::default()))
            .await
    }

    /// `None` if it does not exist.
    pub async fn find_json(&self) -> Result<Option<String>, ApiError> {
        match self.json().await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            json => json.map(Some),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        decode(&self.json().await?)
    }

    pub async fn find<T: DeserializeOwned>(&self) -> Result<Option<T>, ApiError> {
        self.find_json().await?.as_deref().map(decode).transpose()
    }
}

pub fn decode<T: DeserializeOwned>(json: &str) -> Result<T, ApiError> {
    serde_json::from_str(json).map_err(ApiError::unanswered)
}
