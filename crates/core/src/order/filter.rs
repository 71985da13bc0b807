//! Which pods a drain takes: kubectl's filters, in kubectl's order and words.

use super::DrainOptions;
use crate::model::{Pod, Snapshot, Taint, Timestamp, VolumeSource};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    /// With the objection that a flag overrode.
    Take(Option<Objection>),
    Skip(Skip),
    /// No pod on the node is touched.
    Refuse(Objection),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    NotSelected,
    LongDeleted,
    DaemonSet,
    Static,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Objection {
    DaemonSet,
    MissingDaemonSet,
    LocalStorage,
    NoController,
}

impl Skip {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NotSelected => "not selected by --pod-selector",
            Self::LongDeleted => "terminating for longer than --skip-wait-for-delete-timeout",
            Self::DaemonSet => "managed by a DaemonSet",
            Self::Static => "static pod",
        }
    }
}

impl Objection {
    /// The flag that overrides it.
    pub fn flag(self) -> &'static str {
        match self {
            Self::DaemonSet => "--ignore-daemonsets",
            Self::MissingDaemonSet | Self::NoController => "--force",
            Self::LocalStorage => "--delete-emptydir-data",
        }
    }

    /// Whom it concerns, as in "cannot delete ..." and "deleting ...".
    pub fn subject(self) -> &'static str {
        match self {
            Self::DaemonSet => "DaemonSet-managed Pods",
            Self::MissingDaemonSet => "Pods whose DaemonSet is not found",
            Self::LocalStorage => "Pods with local storage",
            Self::NoController => "Pods that declare no controller",
        }
    }

    pub fn message(self) -> String {
        let effect = if self == Self::DaemonSet {
            "ignore"
        } else {
            "override"
        };
        format!(
            "cannot delete {} (use {} to {effect})",
            self.subject(),
            self.flag()
        )
    }
}

/// Whether the scheduler may put the pod on a cordoned node.
pub fn tolerates_cordon(pod: &Pod) -> bool {
    pod.spec.tolerates(&Taint::new(
        "node.kubernetes.io/unschedulable",
        "NoSchedule",
    ))
}

impl DrainOptions {
    /// Whether `--skip-wait-for-delete-timeout` gives the pod up.
    pub fn is_long_deleted(&self, pod: &Pod, now: Timestamp) -> bool {
        let overdue = pod
            .meta
            .deletion_timestamp
            .map(|due| now.as_second() - due.as_second());
        self.skip_wait_for_delete_timeout > 0 && overdue > Some(self.skip_wait_for_delete_timeout)
    }

    /// A DaemonSet counts as missing only if DaemonSets were collected. With no `now`, no pod is
    /// long deleted.
    pub fn select(&self, pod: &Pod, snapshot: &Snapshot, now: Option<Timestamp>) -> Selection {
        if self
            .pod_selector
            .as_ref()
            .is_some_and(|selector| !selector.matches(&pod.meta.labels))
        {
            return Selection::Skip(Skip::NotSelected);
        }
        if now.is_some_and(|now| self.is_long_deleted(pod, now)) {
            return Selection::Skip(Skip::LongDeleted);
        }
        if pod.is_static() {
            return Selection::Skip(Skip::Static);
        }
        if pod.is_finished() {
            return Selection::Take(None);
        }
        let mut overridden = None;
        let owner = pod.meta.controller();
        if let Some(set) =
            owner.filter(|it| it.kind == "DaemonSet" && matches!(&*it.api_version, "apps/v1" | ""))
        {
            let is_missing = snapshot.collected.contains("DaemonSet")
                && snapshot
                    .workload("DaemonSet", &pod.meta.namespace, &set.name)
                    .is_none();
            match is_missing {
                true if self.force => overridden = Some(Objection::MissingDaemonSet),
                true => return Selection::Refuse(Objection::MissingDaemonSet),
                false if self.ignore_daemonsets => return Selection::Skip(Skip::DaemonSet),
                false => return Selection::Refuse(Objection::DaemonSet),
            }
        }
        let has_empty_dir = pod
            .spec
            .volumes
            .iter()
            .any(|it| matches!(it.source, VolumeSource::EmptyDir { .. }));
        let checks = [
            (
                has_empty_dir,
                self.delete_emptydir_data,
                Objection::LocalStorage,
            ),
            (owner.is_none(), self.force, Objection::NoController),
        ];
        for (_, allowed, objection) in checks.into_iter().filter(|(applies, ..)| *applies) {
            if !allowed {
                return Selection::Refuse(objection);
            }
            overridden = Some(objection);
        }
        Selection::Take(overridden)
    }
}
