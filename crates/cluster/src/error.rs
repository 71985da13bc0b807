//! Why a request failed, and what that means for an eviction.

use std::error::Error;

use kube::core::Status;
use winddown_core::stop::{ErrorKind, Refusal};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    pub message: String,
    pub kind: ErrorKind,
    /// With an expired continue token, the server offers one that goes on from the same place.
    pub(crate) fresh_token: Option<String>,
}

impl ApiError {
    pub fn unanswered(message: impl ToString) -> Self {
        Self {
            code: None,
            message: message.to_string(),
            kind: ErrorKind::Transient,
            fresh_token: None,
        }
    }
}

impl From<ApiError> for Refusal {
    fn from(
        ApiError {
            code,
            message,
            kind,
            ..
        }: ApiError,
    ) -> Self {
        Self {
            kind,
            message,
            was_answered: code.is_some(),
        }
    }
}

/// Upstream, the eviction handler: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/registry/core/pod/storage/eviction.go>
impl From<&Status> for ApiError {
    fn from(status: &Status) -> Self {
        let cause = |reason| {
            status
                .details
                .iter()
                .flat_map(|it| &it.causes)
                .find(|cause| cause.reason == reason)
        };
        let says = |words| status.message.contains(words);
        let budget = cause("DisruptionBudget");
        let kind = match status.code {
            // A webhook chooses its own code, so its words decide.
            _ if says("denied the request") || says("denied request") => ErrorKind::Admission,
            _ if says("more than one PodDisruptionBudget") => ErrorKind::Permanent,
            _ if budget.is_some()
                || says("pdb disruptions allowed")
                || says("DisruptedPods map") =>
            {
                ErrorKind::Budget
            }
            _ if cause("NamespaceTerminating").is_some() => ErrorKind::Transient,
            404 => ErrorKind::NotFound,
            401 | 403 => ErrorKind::Forbidden,
            // kube gives 0 for the JSON error of a gateway on the way.
            0 | 408..=410 | 429 | 500.. => ErrorKind::Transient,
            _ => ErrorKind::Permanent,
        };
        let message = budget
            .map_or(&status.message, |cause| &cause.message)
            .clone();
        Self {
            code: Some(status.code).filter(|code| *code > 0),
            message,
            kind,
            fresh_token: status.metadata.as_ref().and_then(|it| it.continue_.clone()),
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = &error {
            return Self::from(&**status);
        }
        Self::unanswered(format!("cannot reach the API server: {}", describe(&error)))
    }
}

/// The innermost cause. The layers around it name only libraries.
pub(crate) fn describe(error: &kube::Error) -> String {
    if let kube::Error::Auth(cause) = error {
        return format!("cannot log in: {cause}");
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests;
