//! Items as they were read: in any order, and perhaps more than once.

use winddown_core::{
    model::{stats::Summary, *},
    why::History,
};

use crate::{kubelet::FoundLayer, record::Record};

#[derive(Clone, Default)]
pub(crate) struct Found {
    pub pods: Vec<Pod>,
    pub kubelet_pods: Vec<Pod>,
    pub manifests: Vec<(Origin, Result<Box<Pod>, String>)>,
    pub classes: Vec<PriorityClass>,
    pub workloads: Vec<Workload>,
    pub layers: Vec<FoundLayer>,
    pub stats: Vec<Summary>,
    pub record: Record,
    /// Only when it is wanted.
    pub history: Option<History>,
    /// When a snapshot file is wanted: each item as JSON, cut down to the allow-list.
    pub cut_items: Option<Vec<String>>,
    /// Holds the kinds that need no more than sorting.
    pub snapshot: Snapshot,
}

fn append<T>(list: &mut Vec<T>, mut more: Vec<T>) {
    match list.is_empty() {
        true => *list = more,
        false => list.append(&mut more),
    }
}

impl Found {
    /// As if `later` had been read after it.
    pub fn absorb(&mut self, later: Self) {
        macro_rules! append {
            ($($($field:ident).+),*) => { $(append(&mut self.$($field).+, later.$($field).+);)* };
        }
        append!(
            pods,
            kubelet_pods,
            manifests,
            classes,
            workloads,
            layers,
            stats
        );
        append!(
            snapshot.nodes,
            snapshot.budgets,
            snapshot.autoscalers,
            snapshot.namespaces
        );
        append!(
            snapshot.services,
            snapshot.quotas,
            snapshot.webhooks,
            snapshot.virtual_machines
        );
        append!(
            snapshot.node_pools,
            snapshot.node_claims,
            snapshot.snapshot_files
        );
        append!(
            snapshot.storage.claims,
            snapshot.storage.volumes,
            snapshot.storage.classes
        );
        append!(snapshot.storage.csi_nodes, snapshot.storage.attachments);
        if let Some(status) = later.snapshot.autoscaler_status {
            self.snapshot.autoscaler_status = Some(status);
        }
        if let Some(items) = later.cut_items {
            append(self.cut_items.get_or_insert_default(), items);
        }
        if let Some(history) = later.history {
            self.history.get_or_insert_default().absorb(history);
        }
        self.record.absorb(later.record);
    }

    /// The objects that tell one environment from another, each with its name in findings.
    pub fn manifests_by_name(&self) -> Vec<(String, &Meta)> {
        let Snapshot {
            budgets,
            autoscalers,
            ..
        } = &self.snapshot;
        let workloads = self.workloads.iter().map(|it| (&*it.kind, &it.meta));
        let all = workloads
            .chain(self.pods.iter().map(|it| ("Pod", &it.meta)))
            .chain(budgets.iter().map(|it| ("PodDisruptionBudget", &it.meta)))
            .chain(
                autoscalers
                    .iter()
                    .map(|it| ("HorizontalPodAutoscaler", &it.meta)),
            );
        let raw = all.filter(|it| !it.1.is_admitted());
        raw.map(|(kind, meta)| (format!("{kind}/{}", meta.key()), meta))
            .collect()
    }

    /// What runs on every node stays, since the pods of any namespace may need it.
    pub fn keep_namespaces(&mut self, keep: impl Fn(&str) -> bool) {
        self.workloads
            .retain(|it| keep(&it.meta.namespace) || it.kind == "DaemonSet");
        self.pods
            .retain(|it| keep(&it.meta.namespace) || it.meta.is_admitted());
        self.snapshot
            .budgets
            .retain(|it| keep(&it.meta.namespace) || it.meta.is_admitted());
    }
}
