//! A value of a manifest that is filled in only when it is applied.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Snapshot, Workload};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnknownValue {
    /// As findings name it.
    pub object: String,
    /// Such as `spec.replicas`.
    pub field: String,
    /// Such as `${REPLICAS}`.
    pub written: String,
}

impl UnknownValue {
    pub fn key(&self) -> &str {
        self.field.rsplit('.').next().unwrap_or_default()
    }

    pub fn is_size(&self) -> bool {
        self.key().to_lowercase().contains("replica")
    }
}

impl fmt::Display for UnknownValue {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            object,
            field,
            written,
        } = self;
        write!(
            formatter,
            "{field} of {object} is unknown: {written} has no default."
        )
    }
}

impl Snapshot {
    pub fn unknown_values_of(&self, object: &str) -> impl Iterator<Item = &UnknownValue> {
        let first = self
            .unknown_values
            .partition_point(|it| *it.object < *object);
        self.unknown_values[first..]
            .iter()
            .take_while(move |it| it.object == object)
    }

    /// Its own replicas, or the limits of its autoscaler.
    pub fn size_is_unknown(&self, workload: &Workload) -> bool {
        let of_autoscaler = self.autoscaler_of(workload).into_iter().flat_map(|it| {
            ["HorizontalPodAutoscaler", "ScaledObject"]
                .map(|kind| format!("{kind}/{}", it.meta.key()))
        });
        !self.unknown_values.is_empty()
            && of_autoscaler
                .chain([workload.object_name()])
                .any(|it| self.unknown_values_of(&it).any(UnknownValue::is_size))
    }
}
