//! What loading had to assume or leave out.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{Text, Version};

/// Shown and stored as its sentence. One that code acts on has a variant of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assumption {
    /// The input names no node, so one of this name was made up.
    NoNodeNamed { name: Text },
    /// Some node does not tell its version.
    NewestVersion,
    /// The API did not list these kinds, so the cluster may hold any number of them.
    NotListed {
        kinds: Vec<ApiKind>,
        why: ListFailure,
    },
    /// Only ever shown.
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApiKind {
    /// Such as `PodDisruptionBudget`.
    pub name: &'static str,
    pub plural: &'static str,
}

impl ApiKind {
    /// Of these only cluster-autoscaler's status is asked for.
    pub const CONFIG_MAP: Self = Self {
        name: "ConfigMap",
        plural: "configmaps",
    };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListFailure {
    Forbidden,
    /// With the API server's message.
    ServerError(String),
}

impl fmt::Display for Assumption {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoNodeNamed { name } => write!(
                formatter,
                "The input names no node, so everything runs on one called {:?}.",
                name.as_str()
            ),
            Self::NewestVersion => write!(
                formatter,
                "Kubernetes {} is assumed where no node tells; set --kubernetes-version.",
                Version::NEWEST
            ),
            Self::NotListed { kinds, why } => {
                let names = Vec::from_iter(kinds.iter().map(|kind| kind.plural)).join(", ");
                match why {
                    ListFailure::Forbidden => write!(
                        formatter,
                        "Not seen, for lack of the right to `list` them: {names}."
                    ),
                    ListFailure::ServerError(message) => {
                        write!(formatter, "Not seen: {names} ({message}).")
                    }
                }
            }
            Self::Other(sentence) => formatter.write_str(sentence),
        }
    }
}

impl Serialize for Assumption {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
