//! cluster-autoscaler's settings, from its own container.
//!
//! Upstream: <https://github.com/kubernetes/autoscaler/blob/cluster-autoscaler-1.36.1/cluster-autoscaler/config/flags/flags.go>

use std::str::FromStr;

use crate::model::{Container, Pod, Snapshot, Version, duration::GoDuration};

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

#[derive(Clone, Copy, Default)]
pub struct AutoscalerFlags<'a> {
    container: Option<&'a Container>,
    /// It is installed, and none of its pods is Ready.
    pub is_stopped: bool,
}

fn container_of(pod: &Pod) -> Option<&Container> {
    let names_it = |text: &str| text.contains("cluster-autoscaler") && !text.contains("operator");
    let mut containers = pod.spec.containers.iter();
    containers.find(|it| names_it(&it.image) || names_it(&it.name))
}

impl<'a> AutoscalerFlags<'a> {
    pub fn find(snapshot: &'a Snapshot) -> Self {
        let found = snapshot.by_likeness(container_of);
        let pods = snapshot.pods.iter().zip(&snapshot.likenesses.of_pod);
        let pods =
            pods.filter_map(|(pod, likeness)| Some((found[*likeness as usize]?, pod.status.ready)));
        let templates = snapshot
            .workloads
            .iter()
            .filter_map(|it| container_of(&it.template));
        let best = pods
            .chain(templates.map(|it| (it, false)))
            .min_by_key(|(_, is_ready)| !is_ready);
        Self {
            container: best.map(|it| it.0),
            is_stopped: best.is_some_and(|it| !it.1),
        }
    }

    pub fn is_found(self) -> bool {
        self.container.is_some()
    }

    /// Its releases are numbered like those of Kubernetes.
    pub fn version(self) -> Option<Version> {
        let image = self.container?.image.split('@').next()?;
        image.rsplit_once(':')?.1.parse().ok()
    }

    pub fn text(self, name: &str) -> Option<&'a str> {
        self.container?.flag(name)
    }

    pub fn value<T: FromStr>(self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    pub fn seconds(self, name: &str) -> Option<i64> {
        self.value::<GoDuration>(name).map(GoDuration::seconds)
    }

    /// For the switches that are on by default.
    pub fn is_on(self, name: &str) -> bool {
        !matches!(
            self.text(name),
            Some("false" | "False" | "FALSE" | "f" | "F" | "0")
        )
    }

    /// It neither adds nor keeps a node for a pod of lower priority.
    pub fn least_priority(self) -> i32 {
        self.value("expendable-pods-priority-cutoff").unwrap_or(-10)
    }
}
