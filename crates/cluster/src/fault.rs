//! Why a request failed, and what that means for an eviction.

use std::error::Error;

use kube::core::Status;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    pub message: String,
    pub refusal: Refusal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The object does not exist.
    NotFound,
    /// A disruption budget allows none now.
    Budget,
    /// A webhook or an admission policy said no, and may say yes later.
    Admission,
    /// No answer, throttling, a server error, or a conflict, as when another pod has taken the
    /// name.
    Passing,
    /// The caller lacks the right. An API server that has just started says so too, for a moment.
    Forbidden,
    /// Asking again cannot help, as with a pod under several budgets.
    Permanent,
}

impl Fault {
    pub(crate) fn unanswered(message: impl ToString) -> Self {
        Self {
            code: None,
            message: message.to_string(),
            refusal: Refusal::Passing,
        }
    }
}

impl From<&Status> for Fault {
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
        let refusal = match status.code {
            // A webhook chooses its own code, so its words decide.
            _ if says("denied the request") || says("denied request") => Refusal::Admission,
            _ if says("more than one PodDisruptionBudget") => Refusal::Permanent,
            _ if budget.is_some()
                || says("pdb disruptions allowed")
                || says("DisruptedPods map") =>
            {
                Refusal::Budget
            }
            _ if cause("NamespaceTerminating").is_some() => Refusal::Passing,
            404 => Refusal::NotFound,
            401 | 403 => Refusal::Forbidden,
            // kube gives 0 for the JSON error of a gateway on the way.
            0 | 408..=410 | 429 | 500.. => Refusal::Passing,
            _ => Refusal::Permanent,
        };
        let message = budget
            .map_or(&status.message, |cause| &cause.message)
            .clone();
        Self {
            code: Some(status.code).filter(|code| *code > 0),
            message,
            refusal,
        }
    }
}

impl From<kube::Error> for Fault {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = &error {
            return Self::from(&**status);
        }
        // The layers around the innermost cause name only libraries.
        let innermost =
            std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
        Self::unanswered(format!(
            "cannot reach the API server: {}",
            innermost.unwrap_or(&error)
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn replies_with_one_code_are_told_apart() {
        let refusal = |code: u16, message: &str, cause: &str| {
            let status = json!({"code": code, "message": message, "details": {"causes": [{"reason": cause}]}});
            Fault::from(&serde_json::from_value::<Status>(status).unwrap()).refusal
        };
        assert_eq!(
            refusal(429, "Cannot evict pod", "DisruptionBudget"),
            Refusal::Budget
        );
        assert_eq!(refusal(429, "Too many requests", ""), Refusal::Passing);
        assert_eq!(
            refusal(
                404,
                r#"admission webhook "a.b.c" denied the request: no"#,
                ""
            ),
            Refusal::Admission
        );
        assert_eq!(
            refusal(403, "unable to create new content", "NamespaceTerminating"),
            Refusal::Passing
        );
        assert_eq!(refusal(0, "Service Unavailable", ""), Refusal::Passing);
        assert_eq!(refusal(403, "pods is forbidden", ""), Refusal::Forbidden);
        assert_eq!(
            refusal(
                500,
                "This pod has more than one PodDisruptionBudget, which",
                ""
            ),
            Refusal::Permanent
        );
        assert_eq!(
            refusal(500, r#"failed calling webhook "a.b.c""#, ""),
            Refusal::Passing
        );
    }
}
