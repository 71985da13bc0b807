//! Operators that manage disruption budgets, as data. Each built-in one is a file in `operators/`,
//! in the form that `winddown.toml` takes too. `docs/operators.md` describes the fields.

use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, de};

use super::{Budget, Labels, Owner, Pod, Selector, Snapshot, Text};

const FILES: [&str; 7] = [
    include_str!("../../operators/cloudnative-pg.toml"),
    include_str!("../../operators/kubevirt.toml"),
    include_str!("../../operators/longhorn.toml"),
    include_str!("../../operators/openshift-guard.toml"),
    include_str!("../../operators/rook.toml"),
    include_str!("../../operators/strimzi.toml"),
    include_str!("../../operators/zalando-postgres.toml"),
];

static BUILT_IN: LazyLock<Vec<BudgetOperator>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        operators: Vec<BudgetOperator>,
    }
    let read = |text| toml::from_str::<File>(text).expect("a built-in operator is valid");
    FILES
        .into_iter()
        .flat_map(|it| read(it).operators)
        .collect()
});

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct BudgetOperator {
    pub name: Text,
    pub source: Option<String>,
    /// Those of its resources. Any other budget that they own is an ordinary one.
    #[serde(default)]
    api_groups: Vec<Text>,
    #[serde(deserialize_with = "patterns")]
    budgets: Vec<BudgetPattern>,
    #[serde(default)]
    pub reacts_to: Vec<Trigger>,
    #[serde(default)]
    pub taints: Vec<Text>,
    /// Part of the name of the webhook through which it sees evictions.
    pub webhook: Option<Text>,
    /// What it then does, as a predicate.
    pub action: Option<String>,
    #[serde(default)]
    pub peers: Peers,
    #[serde(default)]
    pub needs: Vec<OperatorNeed>,
    /// The pod's work goes on elsewhere before the pod stops.
    #[serde(default)]
    pub keeps_serving: bool,
    /// The pod is made again only on the same node, once that is uncordoned.
    #[serde(default)]
    pub stays_on_node: bool,
    /// For when it can never release the budget.
    pub help: Option<String>,
}

/// All that is set must match.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
struct BudgetPattern {
    /// An API group.
    owner: Option<Text>,
    name_prefix: Text,
    namespace_prefix: Text,
    #[serde(deserialize_with = "typed")]
    labels: Selector,
    /// Matches the labels that the budget's selector requires.
    #[serde(deserialize_with = "typed")]
    selects: Selector,
    #[serde(deserialize_with = "typed")]
    pods: Selector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trigger {
    Cordon,
    Eviction,
}

/// The pods that work together with one. With neither `same` nor `labels`, those of its budget.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Peers {
    /// Keys of labels whose values they share with it.
    same: Vec<Text>,
    #[serde(deserialize_with = "typed")]
    labels: Selector,
    /// Keys of labels, any of which may name the failure domain in place of the node.
    pub domains: Vec<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OperatorNeed {
    AnotherNode,
    /// The pod fits on another node.
    Room,
    Peer,
    ReadyPeerElsewhere,
    ReadyPeerUnlessAlone,
    PeersReady,
    /// Every peer is Ready on another node, unless one is Pending.
    PeersSettled,
    OtherDomainsReady,
    /// Its VirtualMachineInstance does not say that it cannot migrate.
    Migratable,
}

fn typed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Selector, D::Error> {
    Text::deserialize(deserializer)?
        .parse()
        .map_err(de::Error::custom)
}

fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<BudgetPattern>, D::Error> {
    let patterns = Vec::deserialize(deserializer)?;
    if patterns.contains(&BudgetPattern::default()) {
        let cause = "an empty entry would match every budget; set owner, name-prefix, labels, selects or pods";
        return Err(de::Error::custom(cause));
    }
    Ok(patterns)
}

impl BudgetPattern {
    fn matches(&self, budget: &Budget, pod: &Pod) -> bool {
        let required = || -> Labels {
            let all = budget.spec.selector.iter().flat_map(|it| &it.requirements);
            let equal = all.filter(|it| it.operator == super::Operator::In && it.values.len() == 1);
            equal
                .map(|it| (it.key.clone(), it.values[0].clone()))
                .collect()
        };
        let group = budget.meta.owner.as_deref().map(Owner::api_group);
        self.owner.as_deref().is_none_or(|it| Some(it) == group)
            && budget.meta.name.starts_with(&*self.name_prefix)
            && budget.meta.namespace.starts_with(&*self.namespace_prefix)
            && self.labels.matches(&budget.meta.labels)
            && self.pods.matches(&pod.meta.labels)
            && self.selects.matches(&required())
    }
}

impl BudgetOperator {
    pub fn releases_budgets(&self) -> bool {
        !self.reacts_to.is_empty() || !self.taints.is_empty()
    }

    pub fn peers_of<'a>(
        &self,
        pod: &Pod,
        budget: Option<&Budget>,
        snapshot: &'a Snapshot,
    ) -> Vec<&'a Pod> {
        let Peers { same, labels, .. } = &self.peers;
        let is_peer = |other: &&Pod| {
            let shares = |key: &Text| other.meta.labels.get(key) == pod.meta.labels.get(key);
            other.meta.namespace == pod.meta.namespace
                && other.meta.name != pod.meta.name
                && !other.is_finished()
                && match same.is_empty() && labels.is_empty() {
                    true => budget.is_some_and(|it| it.selects(other)),
                    false => same.iter().all(shares) && labels.matches(&other.meta.labels),
                }
        };
        snapshot.pods.iter().filter(is_peer).collect()
    }

    /// A pod that has no peer to take over is down while it moves.
    pub fn keeps_serving_for(
        &self,
        pod: &Pod,
        budget: Option<&Budget>,
        snapshot: &Snapshot,
    ) -> bool {
        let needs_peer = self.needs.contains(&OperatorNeed::ReadyPeerUnlessAlone);
        self.keeps_serving && !(needs_peer && self.peers_of(pod, budget, snapshot).is_empty())
    }

    /// Why it could not release the pod even in a healthy cluster with room to spare.
    pub fn obstacle(
        &self,
        pod: &Pod,
        budget: Option<&Budget>,
        snapshot: &Snapshot,
    ) -> Option<&'static str> {
        let needs = |need| self.needs.contains(&need);
        let lacks_webhook = |name: &Text| {
            let mut hooks = snapshot.webhooks.iter().flat_map(|it| &it.webhooks);
            snapshot
                .collected
                .contains("ValidatingWebhookConfiguration")
                && !hooks.any(|it| it.name.contains(&**name) && it.sees_evictions())
        };
        let machine = snapshot.virtual_machine_of(pod);
        if needs(OperatorNeed::Peer) && self.peers_of(pod, budget, snapshot).is_empty() {
            Some("it has no other instance to switch to")
        } else if needs(OperatorNeed::Migratable) && machine.is_some_and(|it| it.cannot_migrate()) {
            Some("the virtual machine is not live-migratable")
        } else if self.webhook.as_ref().is_some_and(lacks_webhook) {
            Some("the webhook through which it sees evictions is not installed")
        } else {
            None
        }
    }
}

impl Snapshot {
    /// The user's own come first.
    pub fn all_operators(&self) -> impl Iterator<Item = &BudgetOperator> {
        self.operators.iter().chain(&*BUILT_IN)
    }

    /// The operator that manages this budget's hold on one of its pods.
    pub fn operator_of(&self, budget: &Budget, pod: &Pod) -> Option<&BudgetOperator> {
        self.all_operators()
            .find(|it| it.budgets.iter().any(|it| it.matches(budget, pod)))
    }

    /// The custom resource that owns the budget, unless its operator is described.
    pub fn unknown_owner_of<'a>(&self, budget: &'a Budget) -> Option<&'a Owner> {
        let owner = budget.meta.owner.as_deref()?;
        let group = owner.api_group();
        let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
        let mut described = self.all_operators().flat_map(|it| &it.api_groups);
        (is_custom && !described.any(|it| it == group)).then_some(owner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_operator_links_to_a_commit_of_its_source() {
        for operator in &*BUILT_IN {
            let commit = operator
                .source
                .as_deref()
                .and_then(|it| it.split('/').nth(6));
            assert_eq!(commit.map(str::len), Some(40), "{}", operator.name);
        }
    }
}
