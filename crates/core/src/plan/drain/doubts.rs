//! What the plan could not see, and what would settle it.

use std::collections::BTreeSet;

use super::{
    answer::Unknown, blockers::Blocker, new_nodes::NEW_NODE_SECONDS, recovery::foreign_finalizers,
    simulation::Simulation,
};
use crate::{
    model::{Assumption, Pod, Snapshot, Text, UnknownValue},
    wording::some_of,
};

const BUDGET_KIND: &str = "PodDisruptionBudget";

impl Unknown {
    pub(super) fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            remedy: remedy.into(),
            is_blocker: false,
        }
    }

    pub(super) fn of(blocker: &Blocker) -> Self {
        let remedy = match blocker.uncertain {
            true => &blocker.remedy,
            false => "plan again when that has happened, or leave out --strict",
        };
        Self {
            is_blocker: true,
            ..Self::new(format!("{}: {}.", blocker.pod, blocker.message), remedy)
        }
    }
}

/// The admission webhooks that are asked about each eviction.
pub(super) fn eviction_webhooks(snapshot: &Snapshot) -> BTreeSet<Text> {
    let hooks = snapshot.webhooks.iter().flat_map(|it| &it.webhooks);
    hooks
        .filter(|it| it.sees_evictions())
        .map(|it| it.name.clone())
        .collect()
}

impl Simulation<'_> {
    fn drained_pods(&self) -> impl Iterator<Item = &Pod> {
        self.nodes.iter().flat_map(|it| &it.script.pods).copied()
    }

    fn asks_budgets(&self) -> bool {
        !self.request.options.disable_eviction && self.drained_pods().next().is_some()
    }

    /// It decides, so the verdict is unknown even without `--strict`.
    pub fn unseen_budgets(&self) -> Option<Unknown> {
        (self.snapshot.was_refused(BUDGET_KIND) && self.asks_budgets()).then(|| {
            Unknown::new(
                "The cluster did not show its PodDisruptionBudgets, and any of them could refuse an eviction.",
                "get the right to `list` poddisruptionbudgets.policy in all namespaces",
            )
        })
    }

    /// The sizes and budgets that the manifests leave open. They decide too.
    pub fn unknown_values(&self) -> impl Iterator<Item = Unknown> {
        let decides = |it: &&UnknownValue| it.is_size() || it.object.starts_with(BUDGET_KIND);
        let values = self.snapshot.unknown_values.iter().filter(decides);
        values.map(|it| {
            Unknown::new(
                it.to_string(),
                "fill the variable in, for example with `flux envsubst`",
            )
        })
    }

    /// Assumptions that could change the verdict, and that are stated nowhere else.
    pub fn doubts(&self) -> Vec<Unknown> {
        let families = |keep: &dyn Fn(&Pod) -> bool| {
            let found: BTreeSet<_> = self
                .drained_pods()
                .filter(|it| keep(it))
                .map(Pod::family)
                .collect();
            some_of(found)
        };
        let claiming = families(&|it| it.spec.has_resource_claims);
        let foreign = families(&|it| !matches!(&*it.spec.scheduler_name, "" | "default-scheduler"));
        let finalized = families(&|it| {
            foreign_finalizers(it).next().is_some()
                && !self.setting.outlook.is_held_by_finalizer(it)
        });
        let volumes = some_of(&self.replacements.unknown_volumes);
        let unready = self
            .nodes
            .iter()
            .map(|it| it.node)
            .filter(|it| !it.ready && !it.unreachable);
        let unready = some_of(unready.map(|it| it.name()));
        let timeout = self.request.options.timeout;
        let slow = self
            .nodes
            .iter()
            .filter(|it| timeout.seconds() > 0 && it.duration_seconds() > timeout.seconds());
        let slow = some_of(slow.map(|it| it.node.name()));
        let doubts = [
            (
                &claiming,
                format!(
                    "A pod with a resource claim is taken to fit any node that has room: {claiming}."
                ),
                "check that other nodes have free devices",
            ),
            (
                &foreign,
                format!(
                    "Another scheduler is taken to place these as kube-scheduler would: {foreign}."
                ),
                "check that scheduler's rules",
            ),
            (
                &finalized,
                format!(
                    "The finalizers of these pods are taken to be removed once they stop: {finalized}."
                ),
                "check that their controllers run",
            ),
            (
                &volumes,
                format!("Not in the input, and taken to suit any node: {volumes}."),
                "add them to the input",
            ),
            (
                &unready,
                format!(
                    "The kubelet of {unready} is taken to stop pods, although the node is not Ready."
                ),
                "repair the node, or add --skip-wait-for-delete-timeout",
            ),
            (
                &slow,
                format!(
                    "If pods use all of their grace, {slow} takes longer than --timeout {timeout}."
                ),
                "raise --timeout",
            ),
        ];
        let doubts = doubts.into_iter().filter(|(names, ..)| !names.is_empty());
        let lacks_budgets = !self.snapshot.collected.contains(BUDGET_KIND)
            && !self.snapshot.was_refused(BUDGET_KIND);
        let budgets = lacks_budgets.then(|| {
            let message =
                "The input holds no PodDisruptionBudget; if the cluster has any, add them.";
            Unknown::new(
                message,
                "save the input with `winddown snapshot`, which records that there are none",
            )
        });
        doubts
            .map(|(_, message, remedy)| Unknown::new(message, remedy))
            .chain(budgets)
            .collect()
    }

    /// Assumptions that could change the verdict, and that the plan states in its own fields.
    pub fn stated_doubts(&self) -> Vec<Unknown> {
        let unlisted = self
            .snapshot
            .assumptions
            .iter()
            .filter(|it| matches!(it, Assumption::NotListed { .. }));
        let unlisted =
            unlisted.map(|it| Unknown::new(it.to_string(), "get the right to `list` them"));
        let mut hooks = eviction_webhooks(self.snapshot);
        // winddown's own only delays an eviction.
        hooks.retain(|name| !name.ends_with(".winddown.internal") && self.asks_budgets());
        let hooks = (!hooks.is_empty()).then(|| {
            let message = format!("These webhooks may refuse an eviction: {}.", some_of(hooks));
            Unknown::new(
                message,
                "see their answers with `winddown drain --dry-run=server`",
            )
        });
        unlisted.chain(hooks).collect()
    }

    /// Assumptions about time and cost, which leave the verdict as it is.
    pub fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let (replacements, ready) = (&self.replacements, self.request.ready_seconds);
        let victims = some_of(replacements.preempted.iter().map(|pod| pod.key()));
        let notes = [
            (
                !victims.is_empty(),
                format!("To find room, replacements of higher priority preempt {victims}."),
            ),
            (
                !self.controllers.made.is_empty(),
                format!("A replacement is Ready {ready} s after it finds a node (--ready-after)."),
            ),
            (
                self.request.roll.is_some(),
                format!(
                    "A node is back {} s after it is drained (--exec-takes).",
                    self.request.roll.map_or(0, |it| it.exec_seconds)
                ),
            ),
            (
                replacements.has_added_nodes,
                format!(
                    "Where no node has room, an autoscaler adds one in {NEW_NODE_SECONDS} s, if the cloud has a machine to give."
                ),
            ),
        ];
        notes
            .into_iter()
            .filter_map(|(applies, text)| applies.then_some(text))
    }
}
