//! What a roll writes on each of its nodes, so that the same command can resume it anywhere.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Node, Pod, PodPhase, Snapshot, Text, Timestamp};

pub const ROLL_ANNOTATION: &str = "winddown/roll";
/// With `PreferNoSchedule`, on nodes whose turn is still to come.
pub const STEERING_TAINT: &str = "winddown/awaiting-roll";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RollStage {
    #[default]
    Waiting,
    Draining,
    /// The command may have begun.
    Running,
    /// The command has succeeded.
    Returning,
    /// The node takes pods again, and the workloads that left it are awaited.
    Recovering,
    Done,
}

impl RollStage {
    pub fn is_under_way(self) -> bool {
        !matches!(self, Self::Waiting | Self::Done)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Waiting => "waiting for its turn",
            Self::Draining => "draining",
            Self::Running => "running the command",
            Self::Returning => "waiting for the node",
            Self::Recovering => "waiting for workloads",
            Self::Done => "rolled",
        }
    }
}

/// The value of [`ROLL_ANNOTATION`]. Later releases read it, so the names are fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollMark {
    /// The same on all nodes of one roll. It names the roll's Lease.
    pub id: Text,
    pub began: Timestamp,
    /// The command may change a node's labels, and the node still belongs to the roll.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// A checksum of the command, too short to give a secret away.
    pub command: u16,
    pub stage: RollStage,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_cordoned: bool,
    /// From just before the command. Empty if the command has to run again whatever has happened.
    #[serde(rename = "bootID", skip_serializing_if = "str::is_empty")]
    pub boot_id: Text,
    /// The node's DaemonSets and static pods, each with whether its pod has to be Ready afterwards.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub daemons: BTreeMap<Text, bool>,
    /// The workloads that leave the node, as `Kind/namespace/name`, with the Ready pods that they had.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub workloads: BTreeMap<String, usize>,
}

pub(super) fn workload_name(pod: &Pod) -> String {
    format!("{}/{}", pod.manager_kind(), pod.family())
}

/// The key in [`RollMark::daemons`], for a pod that stays on its node.
pub(super) fn daemon_name(pod: &Pod) -> Option<Text> {
    let of_set = pod.is_controlled_by("DaemonSet").then(|| pod.family());
    of_set.or_else(|| pod.is_static().then(|| pod.key()))
}

impl RollMark {
    pub fn of(node: &Node) -> Option<Self> {
        serde_json::from_str(node.meta.annotations.value(ROLL_ANNOTATION)?).ok()
    }

    pub fn at(&self, stage: RollStage) -> Self {
        match stage.is_under_way() {
            true => Self {
                stage,
                ..self.clone()
            },
            false => Self {
                id: self.id.clone(),
                began: self.began,
                selector: self.selector.clone(),
                command: self.command,
                stage,
                ..Self::default()
            },
        }
    }

    /// For a node whose turn has come, or comes again.
    pub fn begin(&self, node: &Node, snapshot: &Snapshot, expects_reboot: bool) -> Self {
        match self.stage {
            RollStage::Waiting => {}
            RollStage::Running if expects_reboot && self.has_rebooted(node) => {
                return self.at(RollStage::Returning);
            }
            RollStage::Running => return self.at(RollStage::Draining),
            _ => return self.clone(),
        }
        let pods = || {
            snapshot
                .pods_on(node.name())
                .iter()
                .filter(|it| !it.is_finished())
        };
        // One that was broken before says nothing about the command.
        let is_sound = |pod: &Pod| {
            let is_starting = matches!(
                &*pod.status.waiting_reason,
                "" | "ContainerCreating" | "PodInitializing"
            );
            pod.status.ready || pod.status.phase == PodPhase::Pending && is_starting
        };
        let daemons = pods().filter_map(|it| Some((daemon_name(it)?, is_sound(it))));
        let leaving = pods()
            .filter(|it| it.is_serving() && it.is_meant_to_serve() && it.is_replaced_elsewhere());
        let mut workloads: BTreeMap<String, usize> =
            leaving.clone().map(|it| (workload_name(it), 0)).collect();
        let families: BTreeSet<_> = leaving.map(Pod::family_name).collect();
        for pod in snapshot
            .pods
            .iter()
            .filter(|it| it.is_serving() && families.contains(it.family_name()))
        {
            workloads
                .entry(workload_name(pod))
                .and_modify(|it| *it += 1);
        }
        Self {
            was_cordoned: node.unschedulable,
            daemons: daemons.collect(),
            workloads,
            ..self.at(RollStage::Draining)
        }
    }

    pub fn is_older_than(&self, node: &Node) -> bool {
        node.meta.creation_timestamp > Some(self.began)
    }

    pub fn has_rebooted(&self, node: &Node) -> bool {
        !self.boot_id.is_empty() && self.boot_id != node.boot_id
    }

    /// What `spec.unschedulable` has to be. `None` leaves it as it is.
    pub fn cordon(&self) -> Option<bool> {
        match self.stage {
            RollStage::Waiting | RollStage::Done => None,
            RollStage::Recovering => self.cordon_after_abort(),
            _ => Some(true),
        }
    }

    pub fn cordon_after_abort(&self) -> Option<bool> {
        (self.stage.is_under_way() && !self.was_cordoned).then_some(false)
    }
}
