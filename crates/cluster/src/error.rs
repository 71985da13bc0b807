//! Why a request failed, and what that means for an eviction.

use std::error::Error;

use kube::core::Status;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The object does not exist.
    NotFound,
    /// A disruption budget allows none now.
    Budget,
    /// A webhook or an admission policy said no, and may say yes later.
    Admission,
    /// No answer, throttling, a server error, or a conflict, as when another pod has taken the
    /// name.
    Transient,
    /// The caller lacks the right. An API server that has just started says so too, for a moment.
    Forbidden,
    /// Asking again cannot help, as with a pod under several budgets.
    Permanent,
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
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn replies_with_one_code_are_told_apart() {
        let refusal = |code: u16, message: &str, cause: &str| {
            let status = json!({"code": code, "message": message, "details": {"causes": [{"reason": cause}]}});
            ApiError::from(&serde_json::from_value::<Status>(status).unwrap()).kind
        };
        assert_eq!(
            refusal(429, "Cannot evict pod", "DisruptionBudget"),
            ErrorKind::Budget
        );
        assert_eq!(refusal(429, "Too many requests", ""), ErrorKind::Transient);
        assert_eq!(
            refusal(
                404,
                r#"admission webhook "a.b.c" denied the request: no"#,
                ""
            ),
            ErrorKind::Admission
        );
        assert_eq!(
            refusal(403, "unable to create new content", "NamespaceTerminating"),
            ErrorKind::Transient
        );
        assert_eq!(refusal(0, "Service Unavailable", ""), ErrorKind::Transient);
        assert_eq!(refusal(403, "pods is forbidden", ""), ErrorKind::Forbidden);
        assert_eq!(
            refusal(
                500,
                "This pod has more than one PodDisruptionBudget, which",
                ""
            ),
            ErrorKind::Permanent
        );
        assert_eq!(
            refusal(500, r#"failed calling webhook "a.b.c""#, ""),
            ErrorKind::Transient
        );
    }
}
