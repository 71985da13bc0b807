//! Which pods a workload's controller makes and stops, and when it may.

use std::{cmp::Reverse, sync::Arc};

use crate::{
    apply::{MOST_REPLICAS, replicas_after, successor},
    model::{Affinity, Amount, HASH_LABEL, Pod, PodSpec, Snapshot, Text, Toleration, Workload},
};

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/daemon/util/daemonset_util.go#L48-L102>
const DAEMON_TOLERATIONS: [&str; 7] = [
    "not-ready",
    "unreachable",
    "disk-pressure",
    "memory-pressure",
    "pid-pressure",
    "unschedulable",
    "network-unavailable",
];

/// One pod to be made.
pub(super) struct Slot {
    /// A position in [`Task::shapes`].
    pub shape: usize,
    pub pinned_to: Option<usize>,
}

#[derive(Default)]
pub(super) struct Task<'a> {
    /// The template, and then each pod that keeps claims of its own.
    pub shapes: Vec<Pod>,
    pub slots: Vec<Slot>,
    /// In the order in which they are stopped.
    pub old: Vec<&'a Pod>,
    /// Any of the old pods may be the next to go.
    pub is_order_open: bool,
    surge: usize,
    unavailable: usize,
    /// A pod that is stopping still counts.
    awaits_exits: bool,
    recreates: bool,
    is_one_by_one: bool,
}

/// How far a rollout is.
#[derive(Default)]
pub(super) struct Progress {
    pub made: usize,
    pub ready: usize,
    pub old_running: usize,
    pub old_stopping: usize,
}

/// Only what a snapshot keeps can be compared.
fn looks_like(old: &Pod, new: &Pod) -> bool {
    let has = |wanted: &crate::model::Container| {
        old.spec
            .containers
            .iter()
            .chain(&old.spec.init_containers)
            .any(|it| {
                it.image == wanted.image && it.resources.requests == wanted.resources.requests
            })
    };
    // Admission adds to a pod's rules about others, so only their number is compared.
    let rules = |spec: &PodSpec| {
        let Affinity {
            pod_affinity,
            pod_anti_affinity,
            ..
        } = &spec.affinity;
        [
            pod_affinity.required.len(),
            pod_anti_affinity.required.len(),
            spec.topology_spread_constraints.len(),
        ]
    };
    new.spec
        .containers
        .iter()
        .chain(&new.spec.init_containers)
        .all(has)
        && rules(&old.spec) == rules(&new.spec)
        && old.spec.affinity.node_affinity.required == new.spec.affinity.node_affinity.required
        && old.grace_seconds() == new.grace_seconds()
        && new
            .spec
            .tolerations
            .iter()
            .all(|it| old.spec.tolerations.contains(it))
        && old.priority() == new.priority()
        && old.spec.node_selector == new.spec.node_selector
}

impl<'a> Task<'a> {
    pub fn of(snapshot: &'a Snapshot, workload: &Workload, assumptions: &mut Vec<String>) -> Self {
        let (template, strategy, kind) = (&workload.template, &workload.strategy, &*workload.kind);
        let is_own = |it: &&Pod| {
            it.meta.namespace == template.meta.namespace
                && it.is_sibling_of(template)
                && !it.is_finished()
                && !it.is_terminating()
        };
        let mut old = Vec::from_iter(
            snapshot
                .pods
                .iter()
                .filter(|_| !matches!(kind, "Job" | "CronJob"))
                .filter(is_own),
        );
        let replicas = replicas_after(snapshot, workload, old.len())
            .unwrap_or(1)
            .clamp(0, MOST_REPLICAS);
        let mut task = Self {
            shapes: vec![template.clone()],
            ..Self::default()
        };
        let is_scaled = kind != "DaemonSet"
            && old.len() != replicas as usize
            && old.iter().all(|it| looks_like(it, template));
        let keeps_old = is_scaled
            || if kind == "DaemonSet" {
                strategy.is_on_delete
            } else {
                !strategy.rolls
            };
        if !old.is_empty() {
            assumptions.push(match keeps_old {
                true => format!(
                    "{} exists, and its pods are taken to stay as they are.",
                    workload.object_name()
                ),
                false => format!(
                    "{} exists, and its pods are taken to be replaced.",
                    workload.object_name()
                ),
            });
        }
        if kind == "Deployment" {
            // By this label, `matchLabelKeys` tells the new pods from the old.
            let kept = old
                .first()
                .filter(|_| keeps_old)
                .and_then(|it| it.meta.labels.get(HASH_LABEL));
            let hash = (
                Text::from(HASH_LABEL),
                kept.cloned().unwrap_or("new".into()),
            );
            let own = template.meta.labels.iter().filter(|it| it.0 != HASH_LABEL);
            task.shapes[0].meta.labels = own
                .map(|it| (it.0.clone(), it.1.clone()))
                .chain([hash])
                .collect();
        }
        if kind == "DaemonSet" {
            task.plan_daemons(snapshot, workload, old, keeps_old);
            return task;
        }
        task.is_one_by_one = strategy.is_ordered;
        if kind == "StatefulSet" {
            old.sort_by_key(|it| Reverse((it.meta.name.len(), &it.meta.name)));
        } else {
            old.sort_by_key(|it| {
                (
                    !it.node.is_empty(),
                    it.status.ready,
                    Reverse(it.status.start_time),
                )
            });
        }
        let kept = if keeps_old {
            old.len()
        } else {
            (strategy.partition.max(0) as usize).min(old.len())
        };
        old.truncate(old.len() - kept);
        let count = (replicas as usize).saturating_sub(kept);
        task.slots = (0..count)
            .map(|_| Slot {
                shape: 0,
                pinned_to: None,
            })
            .collect();
        if kind == "StatefulSet" {
            (task.unavailable, task.awaits_exits) = (1, true);
            for (slot, old) in task
                .slots
                .iter_mut()
                .rev()
                .zip(old.iter().rev())
                .filter(|_| template.spec.has_external_volumes())
            {
                slot.shape = task.shapes.len();
                task.shapes.push(successor(old, template));
            }
        } else {
            // Upstream, `ResolveFenceposts`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/deployment/util/deployment_util.go>
            task.surge = workload.max_surge(replicas) as usize;
            task.unavailable = match strategy.max_unavailable.unwrap_or(Amount::Percent(25)) {
                Amount::Pods(pods) => pods as usize,
                Amount::Percent(percent) => count * percent as usize / 100,
            }
            .max(usize::from(task.surge == 0));
            (task.recreates, task.is_order_open) = (strategy.recreates, true);
        }
        task.old = old;
        task
    }

    /// Nodes without a pod get theirs at once, and the others in turn.
    fn plan_daemons(
        &mut self,
        snapshot: &'a Snapshot,
        workload: &Workload,
        old: Vec<&'a Pod>,
        keeps_old: bool,
    ) {
        let toleration = |key| Toleration {
            key: format!("node.kubernetes.io/{key}").into(),
            operator: "Exists".into(),
            ..Toleration::default()
        };
        Arc::make_mut(&mut self.shapes[0].spec)
            .tolerations
            .extend(DAEMON_TOLERATIONS.map(toleration));
        let by_node: rustc_hash::FxHashMap<_, _> =
            old.iter().map(|it| (it.node.as_str(), *it)).collect();
        let nodes = snapshot
            .nodes
            .iter()
            .enumerate()
            .filter(|it| workload.template.spec.suits_daemon_node(it.1));
        let (bare, mut taken): (Vec<_>, Vec<_>) =
            nodes.partition(|it| !by_node.contains_key(it.1.name()));
        taken.retain(|_| !keeps_old);
        self.old = taken.iter().map(|it| by_node[it.1.name()]).collect();
        self.slots = bare
            .iter()
            .chain(&taken)
            .map(|it| Slot {
                shape: 0,
                pinned_to: Some(it.0),
            })
            .collect();
        let amount = |written: Option<Amount>, default| {
            written.map_or(default, |it| it.of(self.slots.len() as i32) as usize)
        };
        self.surge = amount(workload.strategy.max_surge, 0);
        self.unavailable = if self.surge == 0 {
            amount(workload.strategy.max_unavailable, 1).max(1)
        } else {
            0
        };
        self.awaits_exits = self.surge == 0;
    }

    pub fn may_make(&self, it: &Progress) -> bool {
        let old = it.old_running
            + if self.awaits_exits || self.recreates {
                it.old_stopping
            } else {
                0
            };
        let has_room = if self.recreates {
            old == 0
        } else {
            it.made + old < self.slots.len() + self.surge
        };
        it.made < self.slots.len() && has_room && (!self.is_one_by_one || it.ready == it.made)
    }

    pub fn may_stop_old(&self, it: &Progress) -> bool {
        it.old_running > 0
            && (self.recreates || it.old_running + it.ready + self.unavailable > self.slots.len())
    }
}
