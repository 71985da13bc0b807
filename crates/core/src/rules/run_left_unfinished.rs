//! A drain or a roll has left its marks behind.

use std::collections::BTreeMap;

use super::{Finding, Needs, Rule, Scope, Severity};
use crate::{
    model::{Node, Pod},
    roll::{RollMark, RollStage},
    wording::{count, some_of},
};

pub const RULE: Rule = Rule {
    name: "run-left-unfinished",
    area: "Drains and rolls",
    severity: Severity::Warning,
    summary: "A drain or a roll has left an extra pod, or its marks on nodes",
    explanation: EXPLANATION,
    needs: Needs::Nothing,
    check,
};

const EXPLANATION: &str = "\
To start a replacement first, winddown takes the old pod out of its ReplicaSet. If the run is killed before it evicts
that pod, the pod goes on serving, but no rollout will ever update it. A roll that has stopped likewise leaves its
progress on the nodes and the cordon on any that it had begun. If it was killed, the nodes that are waiting also keep a
`PreferNoSchedule` taint.

Run the same command again to finish, or undo everything:

```sh
winddown roll worker-1 --abort
```

That also puts back the pods that a `drain` has left on the node. The rule cannot tell whether the run is still going.";

fn check(scope: &Scope) -> Vec<Finding> {
    let mut rolls = BTreeMap::<_, Vec<_>>::new();
    for (node, mark) in scope
        .nodes
        .iter()
        .filter_map(|it| Some((*it, RollMark::of(it)?)))
    {
        rolls.entry(mark.id.clone()).or_default().push((node, mark));
    }
    let pods = scope
        .snapshot
        .pods
        .iter()
        .filter(|it| it.is_released() && !it.is_terminating());
    let of_pods = pods.map(|pod| extra_pod(pod, scope));
    rolls
        .values()
        .map(|it| unfinished_roll(it))
        .chain(of_pods)
        .collect()
}

fn unfinished_roll(nodes: &[(&Node, RollMark)]) -> Finding {
    let (first, mark) = &nodes[0];
    let done = nodes
        .iter()
        .filter(|it| it.1.stage == RollStage::Done)
        .count();
    let begun = some_of(
        nodes
            .iter()
            .filter(|it| it.1.stage.is_under_way())
            .map(|it| it.0.name()),
    );
    let begun = if begun.is_empty() {
        begun
    } else {
        format!(", and is in the middle of {begun}")
    };
    Finding {
        objects: nodes
            .iter()
            .map(|it| format!("Node/{}", it.0.name()))
            .collect(),
        help: format!(
            "unless it is still running, run the same command to resume it, or `winddown roll {} --abort` to end it",
            first.name()
        ),
        ..RULE.finding(format!(
            "The roll that began at {} has finished {done} of {}{begun}.",
            mark.began.strftime("%F %T UTC"),
            count(nodes.len(), "node")
        ))
    }
}

fn extra_pod(pod: &Pod, scope: &Scope) -> Finding {
    Finding {
        objects: vec![pod.object_name()],
        places: vec![pod.origin.at("/metadata/annotations")],
        help: format!(
            "unless a drain is still running, run the same command to finish, or `winddown roll {} --abort` to put the pod back",
            pod.node
        ),
        ..RULE.finding(format!(
            "{} was taken out of its ReplicaSet so that its replacement could start first. It still runs, and no rollout of {} will update it.",
            pod.key(),
            pod.manager_name(scope.snapshot)
        ))
    }
}
