//! Watches a node's pods and its cordon, and its budgets and volumes once they matter.

use futures::{
    FutureExt, StreamExt,
    stream::{BoxStream, SelectAll},
};
use rustc_hash::FxHashSet;
use winddown_cluster::{ApiError, ByKey, Change, Changes, ErrorKind, Index, Scope};
use winddown_core::{
    model::{Budget, Pod, Text, VolumeAttachment},
    stop::{Budgets, DryRun, State, View, volumes_of},
};
use winddown_input::Kind;

use crate::{cordon::CordonWatch, setup::Drain};

pub(crate) struct Watches<'a> {
    drain: &'a Drain<'a>,
    node: &'a str,
    pod_changes: Changes<Pod>,
    pods: ByKey<Pod>,
    pub is_listed: bool,
    pub cordon: CordonWatch,
    budget_changes: SelectAll<BoxStream<'static, (Text, Change<Budget>)>>,
    budgets: Budgets,
    watched_namespaces: FxHashSet<Text>,
    attachment_changes: SelectAll<Changes<VolumeAttachment>>,
    /// `None` before the first list.
    attachments: Option<ByKey<VolumeAttachment>>,
    /// How often in a row the API has forbidden a read of pods, and of attachments.
    denials: (u32, u32),
}

impl<'a> Watches<'a> {
    pub fn new(drain: &'a Drain<'a>, node: &'a str) -> Self {
        let scope = Scope {
            page_size: Some(drain.page_size),
            ..Scope::pods_on(node)
        };
        Self {
            drain,
            node,
            pod_changes: drain.cluster.watch_pods(&scope),
            pods: ByKey::default(),
            is_listed: false,
            cordon: match drain.dry_run {
                DryRun::None => CordonWatch::of(drain.cluster, node),
                _ => CordonWatch::idle(),
            },
            budget_changes: SelectAll::new(),
            budgets: Budgets::default(),
            watched_namespaces: FxHashSet::default(),
            attachment_changes: SelectAll::new(),
            attachments: None,
            denials: (0, 0),
        }
    }

    pub fn with_view<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        let pods: Vec<&Pod> = self.pods.values().map(|pod| &**pod).collect();
        let attached: Option<Vec<&Text>> = self.attachments.as_ref().map(|all| {
            let here = all.values().filter(|it| it.spec.node_name == self.node);
            here.map(|it| &it.spec.source.persistent_volume_name)
                .collect()
        });
        let (snapshot, budgets) = (self.drain.snapshot, Some(&self.budgets));
        read(&View {
            pods: &pods,
            snapshot,
            budgets,
            attached: attached.as_deref(),
            is_uncordoned: self.cordon.lifted_by.is_some(),
        })
    }

    /// Starts the watches that the pods have come to need.
    pub fn widen(&mut self, state: &State) {
        let Drain {
            cluster, snapshot, ..
        } = self.drain;
        for tracked in state
            .pods()
            .iter()
            .filter(|_| self.drain.dry_run == DryRun::None)
        {
            let namespace = tracked.pod.meta.namespace.clone();
            if tracked.waits_for_budget() && self.watched_namespaces.insert(namespace.clone()) {
                let scope = Scope {
                    namespace: Some(namespace.to_string()),
                    ..Scope::default()
                };
                let changes = cluster.watch(Kind::PodDisruptionBudget, &scope);
                self.budget_changes
                    .push(changes.map(move |it| (namespace.clone(), it)).boxed());
            }
            let is_unwatched = self.attachments.is_none() && self.attachment_changes.is_empty();
            if is_unwatched && volumes_of(&tracked.pod, &snapshot.storage).next().is_some() {
                let scope = Scope {
                    page_size: Some(self.drain.page_size),
                    ..Scope::default()
                };
                self.attachment_changes
                    .push(cluster.watch(Kind::VolumeAttachment, &scope));
            }
        }
    }

    /// Waits for a change. Gives a warning if a watch has failed, and an error if the drain cannot
    /// go on.
    pub async fn observe(&mut self) -> Result<Option<String>, ApiError> {
        let mut warning = tokio::select! {
            biased;
            () = self.cordon.observe() => None,
            Some(change) = self.pod_changes.next() => self.see_pods(change)?,
            Some((namespace, change)) = self.budget_changes.next() => self.see_budgets(&namespace, change),
            Some(change) = self.attachment_changes.next() => self.see_attachments(change),
        };
        // What has arrived already may be a late pod, which no phase should end without.
        while let Some(Some(change)) = self.pod_changes.next().now_or_never() {
            warning = self.see_pods(change)?.or(warning);
        }
        Ok(warning)
    }

    fn see_pods(&mut self, change: Change<Pod>) -> Result<Option<String>, ApiError> {
        if let Change::Listed(_) = change {
            (self.is_listed, self.denials.0) = (true, 0);
        }
        let Err(error) = self.pods.apply(change) else {
            return Ok(None);
        };
        // Credentials can also expire in mid-drain.
        let is_forbidden = error.kind == ErrorKind::Forbidden;
        self.denials.0 += u32::from(is_forbidden);
        if (is_forbidden || !self.is_listed) && !error.kind.may_pass(self.denials.0) {
            Err(error)
        } else if is_forbidden {
            let warning =
                format!("cannot watch pods, so they are listed every few seconds: {error}");
            Ok(self.is_listed.then_some(warning))
        } else {
            Ok(Some(format!(
                "lost the watch on pods, and keeps trying: {error}"
            )))
        }
    }

    /// A lost watch needs no warning: the pods' own refusals say what is wrong.
    fn see_budgets(&mut self, namespace: &Text, change: Change<Budget>) -> Option<String> {
        match change {
            Change::Listed(budgets) => self.budgets.replace(namespace, budgets),
            Change::Changed(budget) => self.budgets.put(budget),
            Change::Removed(budget) => self.budgets.remove(&budget),
            Change::Lost(_) => self.budgets.forget(namespace),
        }
        None
    }

    fn see_attachments(&mut self, change: Change<VolumeAttachment>) -> Option<String> {
        let Change::Lost(error) = change else {
            return self
                .attachments
                .get_or_insert_default()
                .apply(change)
                .ok()
                .and(None);
        };
        self.denials.1 += u32::from(error.kind == ErrorKind::Forbidden);
        if self.attachments.is_some() || error.kind.may_pass(self.denials.1) {
            return None;
        }
        (self.attachments, self.attachment_changes) = (Some(ByKey::default()), SelectAll::new());
        Some(format!(
            "cannot see attachments, so no phase waits for volumes to detach: {error}"
        ))
    }
}
