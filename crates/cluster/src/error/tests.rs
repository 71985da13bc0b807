use serde_json::json;

use super::*;

#[test]
fn replies_with_one_code_are_told_apart() {
    let refusal = |code: u16, message: &str, cause: &str| {
        let status =
            json!({"code": code, "message": message, "details": {"causes": [{"reason": cause}]}});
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
