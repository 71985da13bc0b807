use serde_json::json;

use super::{is_installed, schema_errors};
use crate::support::*;

#[test]
fn json_output_keeps_to_the_committed_schemas() {
    if !is_installed("/usr/lib/python3/dist-packages/jsonschema") {
        return;
    }
    let plans = [
        "plan shutdown --example k0s-worker",
        "plan eviction --example soft-eviction",
        "plan preemption --example preemption",
        "plan drain spot-1 --drainer karpenter --example karpenter",
        "plan drain worker-1 --example blocked-drain",
        "plan roll -l pool=blue --example pool --outages refuse",
    ];
    for (schema, commands) in [
        ("plan", &plans[..]),
        ("check", &["check --example single-node"]),
    ] {
        let mut answers: Vec<_> = commands
            .iter()
            .map(|command| winddown(&format!("{command} -o json")).json())
            .collect();
        let mut expected = vec![json!([]); answers.len()];
        answers.push(answers[0].clone());
        answers
            .last_mut()
            .unwrap()
            .as_object_mut()
            .unwrap()
            .remove("findings");
        expected.push(json!(["'findings' is a required property"]));
        assert_eq!(
            schema_errors(
                &repository().join(format!("schemas/{schema}.json")),
                &answers
            ),
            json!(expected)
        );
    }
}
