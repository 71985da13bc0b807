//! A spot node is gone before its shutdown ends.

use super::{Finding, Needs, Rule, Scope, Setup, Severity};
use crate::model::{
    NODE_POOL_LABEL, Node, NodePool, Operator,
    kubelet::{CRITICAL_FIELD, TOTAL_FIELD},
};

pub const RULE: Rule = Rule {
    name: "shutdown-exceeds-notice",
    area: "Shutdown",
    severity: Severity::Warning,
    summary: "A spot node is gone before its shutdown ends",
    explanation: EXPLANATION,
    needs: Needs::Kubelet,
    check,
};

const EXPLANATION: &str = "\
A cloud provider reclaims a spot instance after a fixed notice period: 120 s on AWS, and 30 s on Google Cloud and
Azure. If the shutdown takes longer, the critical pods lose their time, because they stop last. Keep the whole
shutdown within the notice period. For example, on AWS:

```yaml
shutdownGracePeriod: 110s
shutdownGracePeriodCriticalPods: 30s
```

winddown recognises spot nodes by the labels that Karpenter, EKS, GKE, AKS and kOps set, and by NodePools that
request the capacity type `spot`. If it cannot tell which cloud a node is on, it assumes 120 s.";

const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
const SPOT_LABELS: [(&str, &str); 11] = [
    (CAPACITY_TYPE, "spot"),
    ("eks.amazonaws.com/capacityType", "spot"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("cloud.google.com/gke-provisioning", "spot"),
    ("cloud.google.com/gke-provisioning", "preemptible"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
    ("kubernetes.azure.com/priority", "spot"),
    ("node.kubernetes.io/lifecycle", "spot"),
    ("node.kubernetes.io/capacity", "spot"),
    ("node-role.kubernetes.io/spot-worker", "true"),
];
/// Words in a provider ID or a label's key that mark Google Cloud and Azure.
const SHORT_NOTICE_MARKS: [&str; 4] = ["gce://", "google", ".gcp", "azure"];

fn check(scope: &Scope) -> Vec<Finding> {
    let mut findings = Vec::new();
    let idle_pools: Vec<_> = scope
        .pools(&RULE)
        .filter(|pool| allows_spot(pool) && !has_nodes(scope, pool))
        .collect();
    for setup in scope.setups(&RULE) {
        for node in setup
            .nodes
            .iter()
            .filter(|node| is_spot(node) && !RULE.is_ignored_by(&node.meta))
        {
            findings.extend(finding(
                setup,
                notice_of_node(node),
                format!("Node/{}", node.name()),
            ));
        }
        // A pool without nodes will run the settings that name no node, if the input has no other.
        for pool in idle_pools
            .iter()
            .filter(|_| setup.nodes.iter().any(|node| node.assumed) && !setup.is_configz())
        {
            findings.extend(finding(
                setup,
                notice_of_pool(pool),
                format!("NodePool/{}", pool.meta.name),
            ));
        }
    }
    findings
}

/// The longest that a shutdown with these settings may be made, if a spot node has them.
pub(super) fn longest_seconds(scope: &Scope, setup: &Setup) -> Option<i64> {
    let of_nodes = setup
        .nodes
        .iter()
        .filter(|it| is_spot(it))
        .map(|it| notice_of_node(it));
    let pools = scope
        .pools(&RULE)
        .filter(|it| allows_spot(it) && setup.nodes.iter().any(|node| node.assumed));
    of_nodes.chain(pools.map(notice_of_pool)).min()
}

fn notice_of_node(node: &Node) -> i64 {
    let keys = node.meta.labels.iter().map(|(key, _)| key.as_str());
    notice_seconds(keys.chain([node.provider_id.as_str()]))
}

fn notice_of_pool(pool: &NodePool) -> i64 {
    notice_seconds(
        pool.spec
            .template
            .spec
            .requirements
            .iter()
            .map(|it| it.key.as_str()),
    )
}

fn is_spot(node: &Node) -> bool {
    SPOT_LABELS.iter().any(|(key, value)| {
        node.meta
            .labels
            .value(key)
            .is_some_and(|it| it.eq_ignore_ascii_case(value))
    })
}

fn allows_spot(pool: &NodePool) -> bool {
    let mut requirements = pool.spec.template.spec.requirements.iter();
    requirements.any(|it| {
        it.key == CAPACITY_TYPE && it.operator != Operator::Exists && it.accepts(Some("spot"))
    })
}

fn has_nodes(scope: &Scope, pool: &NodePool) -> bool {
    scope
        .nodes
        .iter()
        .any(|node| node.meta.labels.get(NODE_POOL_LABEL) == Some(&pool.meta.name))
}

fn notice_seconds<'a>(mut marks: impl Iterator<Item = &'a str>) -> i64 {
    if marks.any(|mark| SHORT_NOTICE_MARKS.iter().any(|word| mark.contains(word))) {
        30
    } else {
        120
    }
}

fn finding(setup: &Setup, notice: i64, object: String) -> Option<Finding> {
    let bands = setup
        .bands
        .as_ref()
        .filter(|bands| bands.total_seconds() > notice)?;
    let (total, last) = (bands.total_seconds(), bands.last()?.seconds);
    let left = (notice - (total - last)).max(0);
    let message = format!(
        "A shutdown can take {total} s, but a spot machine is taken back after {notice} s. That leaves the last phase \
         {left} s of its {last} s."
    );
    let finding = Finding {
        objects: vec![object],
        ..setup.finding_for_no_node(&RULE, bands[0].setting, message)
    };
    if bands[0].setting != TOTAL_FIELD {
        return Some(Finding {
            help: format!("on spot nodes, keep the sum of the phases within {notice} s"),
            ..finding
        });
    }
    // The file may serve other nodes too, so this is advice and no edit.
    let lines = vec![
        format!("{TOTAL_FIELD}: {notice}s"),
        format!("{CRITICAL_FIELD}: {}s", last.min(notice / 2)),
    ];
    Some(Finding {
        help: "on spot nodes, set at most".to_owned(),
        lines,
        ..finding
    })
}
