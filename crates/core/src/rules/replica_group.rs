//! Pods that the rules need to look at only once.

use crate::model::{Evidence, Origin, Pod, Snapshot};

/// Replicas of one revision, or one static pod on many nodes.
pub(super) struct ReplicaGroup<'a> {
    /// At least one.
    pub members: Vec<&'a Pod>,
}

impl<'a> ReplicaGroup<'a> {
    /// Equal for the members of a group. Their specs differ in what ties them to a node or a
    /// claim.
    pub fn key(pod: &Pod) -> impl Eq + std::hash::Hash {
        let name = pod
            .meta
            .controller()
            .filter(|_| !pod.is_static())
            .map_or_else(|| pod.family_name(), |it| &it.name);
        let first = pod
            .spec
            .containers
            .first()
            .map(|it| (&it.image, it.pre_stop()));
        let numbers = (pod.kubelet_priority(), pod.priority(), pod.grace_seconds());
        (
            &pod.meta.namespace,
            name,
            first,
            numbers,
            pod.meta.annotations.get(super::IGNORE_ANNOTATION),
        )
    }

    pub fn pod(&self) -> &'a Pod {
        self.members[0]
    }

    /// The members that are written down apart: static pods have a manifest on each node.
    pub fn editable(&self) -> &[&'a Pod] {
        if self.pod().is_static() {
            &self.members
        } else {
            &self.members[..1]
        }
    }

    pub fn objects(&self, snapshot: &Snapshot) -> Vec<String> {
        self.editable()
            .iter()
            .map(|pod| pod.manager_name(snapshot))
            .collect()
    }

    /// Where a field of the pod is written. A mirror does not show its manifest.
    pub fn place(&self, snapshot: &Snapshot, pointer: &str) -> Option<Origin> {
        let pod = self.pod();
        let origin = snapshot
            .workload_of(pod)
            .map_or(&pod.origin, |workload| &workload.template.origin);
        pod.static_pod
            .as_ref()
            .is_none_or(|it| it.evidence == Evidence::Manifest)
            .then(|| origin.at(pointer))
    }
}
