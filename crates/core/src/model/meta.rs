//! Object metadata.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::{
    Labels, Text, Timestamp, annotation_is_read, format_text, is_mistyped_pool_annotation,
    map::deserialize_filtered,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Text,
    /// Empty for objects of the whole cluster.
    pub namespace: Text,
    /// Empty in a raw manifest.
    pub uid: Text,
    pub generation: i64,
    pub labels: Labels,
    /// Only those that pass [`annotation_is_read`] or [`is_mistyped_pool_annotation`].
    #[serde(deserialize_with = "read_annotations")]
    pub annotations: Labels,
    /// The controller, or else the first owner.
    #[serde(rename = "ownerReferences", deserialize_with = "main_owner")]
    pub owner: Option<Arc<Owner>>,
    pub creation_timestamp: Option<Timestamp>,
    /// For a pod this is the deadline, not the start.
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub finalizers: Box<[Text]>,
    /// Whether the kubelet wrote `spec.priority`. `None` if `managedFields` does not tell.
    #[serde(rename = "managedFields", deserialize_with = "kubelet_wrote_priority")]
    pub kubelet_wrote_priority: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub uid: Text,
    pub controller: bool,
}

impl Owner {
    /// Empty for the core group.
    pub fn api_group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |it| it.0)
    }
}

impl Meta {
    /// `namespace/name`, or the name alone.
    pub fn key(&self) -> Text {
        if self.namespace.is_empty() {
            self.name.clone()
        } else {
            format_text!("{}/{}", self.namespace, self.name)
        }
    }

    pub fn sort_key(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }

    /// The API server has applied its defaults and admission already.
    pub fn is_admitted(&self) -> bool {
        !self.uid.is_empty()
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner.as_deref().filter(|owner| owner.controller)
    }
}

fn read_annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    deserialize_filtered(deserializer, |key| {
        annotation_is_read(key) || is_mistyped_pool_annotation(key)
    })
}

fn main_owner<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<Owner>>, D::Error> {
    Ok(Vec::<Owner>::deserialize(deserializer)?
        .into_iter()
        .min_by_key(|owner| !owner.controller)
        .map(Arc::new))
}

fn kubelet_wrote_priority<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<bool>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Entry {
        manager: Text,
        subresource: Text,
        #[serde(rename = "fieldsV1")]
        fields: Fields,
    }
    #[derive(Default, Deserialize)]
    struct Fields {
        #[serde(rename = "f:spec")]
        spec: Option<Spec>,
    }
    #[derive(Deserialize)]
    struct Spec {
        #[serde(rename = "f:priority")]
        priority: Option<IgnoredAny>,
    }

    let entries = Vec::<Entry>::deserialize(deserializer)?;
    let own = entries
        .into_iter()
        .filter(|entry| entry.manager == "kubelet" && entry.subresource.is_empty());
    Ok(own
        .filter_map(|entry| entry.fields.spec)
        .map(|spec| spec.priority.is_some())
        .next())
}

/// One entry of `status.conditions`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: Text,
    pub status: Text,
    pub reason: Text,
    /// As text, since few are ever looked at.
    #[serde(rename = "lastTransitionTime")]
    pub changed_at: Option<Text>,
}

impl Condition {
    pub fn holds(&self) -> bool {
        self.status.eq_ignore_ascii_case("true")
    }
}
