//! Which pods a drain takes: kubectl's filters, in kubectl's order and words.

use super::DrainOptions;
use crate::model::{
    CORDON_TAINT, LONGEST_SECONDS, Millis, Pod, Snapshot, Taint, Timestamp, VolumeSource,
};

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
    Finished,
    Stuck,
    ToleratesKarpenter,
    /// Evicting it would only bring the next one, for ever.
    CameBack,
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
            Self::Finished => "already finished",
            Self::Stuck => "still there a minute after its grace",
            Self::ToleratesKarpenter => "tolerates Karpenter's taint",
            Self::CameBack => "its controller puts it back on this node in spite of the cordon",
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
    pod.spec.tolerates(&Taint::new(CORDON_TAINT, "NoSchedule"))
}

impl DrainOptions {
    /// When `--skip-wait-for-delete-timeout` gives the pod up. kubectl counts whole seconds.
    ///
    /// Upstream, `shouldSkipPod`: <https://github.com/kubernetes/kubectl/blob/v0.36.2/pkg/drain/filters.go>
    pub fn gives_up_at(&self, pod: &Pod) -> Option<Millis> {
        let seconds = Some(self.skip_wait_for_delete_timeout).filter(|it| *it > 0)?;
        let due = pod.meta.deletion_timestamp?.as_second();
        Some((due + seconds.min(LONGEST_SECONDS) + 1) * 1000)
    }

    /// A DaemonSet counts as missing only if DaemonSets were collected. With no `now`, no pod is
    /// long deleted.
    ///
    /// Upstream: <https://github.com/kubernetes/kubectl/blob/v0.36.2/pkg/drain/filters.go>
    pub fn select(&self, pod: &Pod, snapshot: &Snapshot, now: Option<Timestamp>) -> Selection {
        if self
            .pod_selector
            .as_ref()
            .is_some_and(|selector| !selector.matches(&pod.meta.labels))
        {
            return Selection::Skip(Skip::NotSelected);
        }
        if now
            .zip(self.gives_up_at(pod))
            .is_some_and(|(now, at)| now.as_millisecond() >= at)
        {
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
