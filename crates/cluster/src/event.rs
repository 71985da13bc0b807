//! Kubernetes events, in the core API that a kubelet's identity may write.

use k8s_openapi::{
    api::core::v1::{self, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::api::ApiResource;
use winddown_core::model::{Meta, Timestamp};

use crate::{ApiError, Cluster};

/// Its fields can be set further before it is recorded.
pub struct Event(pub v1::Event);

impl Event {
    pub fn normal(kind: &ApiResource, object: &Meta, reason: &str, message: String) -> Self {
        let now = Some(Time(Timestamp::now()));
        let mut event = v1::Event {
            involved_object: ObjectReference {
                api_version: Some(kind.api_version.clone()),
                kind: Some(kind.kind.clone()),
                namespace: Some(object.namespace.to_string()),
                name: Some(object.name.to_string()),
                uid: Some(object.uid.to_string()),
                ..ObjectReference::default()
            },
            type_: Some("Normal".into()),
            reason: Some(reason.into()),
            message: Some(message),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..v1::Event::default()
        };
        event.metadata.generate_name = Some("winddown-".into());
        Self(event)
    }

    pub fn warning(mut self) -> Self {
        self.0.type_ = Some("Warning".into());
        self
    }
}

impl Cluster {
    pub async fn record(
        &self,
        Event(mut event): Event,
        component: &str,
        host: Option<&str>,
    ) -> Result<(), ApiError> {
        event.source = Some(EventSource {
            component: Some(component.into()),
            host: host.map(Into::into),
        });
        let namespace = event
            .involved_object
            .namespace
            .as_deref()
            .filter(|it| !it.is_empty());
        let kind = ApiResource::erase::<v1::Event>(&());
        self.object(&kind, namespace.unwrap_or("default"), "")
            .create(&event)
            .await
    }
}
