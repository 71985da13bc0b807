//! What a node of a roll waits for after its command. Each answer is `None` once there is nothing.

use super::mark::{RollMark, daemon_name, workload_name};
use crate::{
    model::{Millis, Node, Pod, Snapshot, Workload},
    wording::some_of,
};

/// A controller that winddown cannot ask has made its pods by then.
const SETTLE_MILLIS: Millis = 10_000;

/// The cluster as it is now.
pub struct Seen<'a> {
    /// The pods of one namespace, or for the empty name all.
    pub pods: &'a dyn Fn(&str) -> Vec<&'a Pod>,
    /// By kind and `namespace/name`.
    pub workload: &'a dyn Fn(&str, &str) -> Option<&'a Workload>,
}

impl RollMark {
    pub fn awaited_of_node(
        &self,
        node: &Node,
        seen: &Seen,
        expects_reboot: bool,
    ) -> Option<String> {
        if expects_reboot && node.boot_id == self.boot_id {
            return Some("a new boot ID".into());
        } else if !node.ready {
            return Some("the node to be Ready".into());
        }
        let mut here = (seen.pods)("");
        here.retain(|it| it.node == node.name() && daemon_name(it).is_some() && !it.is_finished());
        let was_broken =
            |pod| daemon_name(pod).is_some_and(|it| self.daemons.get(&it) == Some(&false));
        let unready = here.iter().filter(|it| !it.is_serving() && !was_broken(it));
        let missing = self.daemons.iter().filter(|(family, is_awaited)| {
            let is_wanted = (seen.workload)("DaemonSet", family)
                .is_some_and(|it| it.template.spec.selects_node(node));
            **is_awaited && is_wanted && here.iter().all(|it| it.family() != **family)
        });
        let names = unready
            .map(|it| it.key_with_state())
            .chain(missing.map(|it| format!("the pod of {}", it.0)));
        Some(some_of(names))
            .filter(|it| !it.is_empty())
            .map(|it| format!("{it} to be Ready"))
    }

    /// Each workload needs as many Ready pods as it had, unless it has been scaled down since.
    pub fn awaited_of_workloads(&self, seen: &Seen, waited: Millis) -> Option<String> {
        let lack = |(name, had): (&String, &usize)| {
            let (kind, key) = name.split_once('/')?;
            let mut pods = (seen.pods)(key.split_once('/')?.0);
            pods.retain(|it| {
                !it.is_finished() && key.ends_with(it.family_name()) && workload_name(it) == *name
            });
            let ready = pods.iter().filter(|it| it.is_serving()).count();
            let wanted = match (seen.workload)(kind, key) {
                Some(workload) => workload.replicas.unwrap_or(1) as usize,
                None if waited >= SETTLE_MILLIS => pods.len(),
                None => *had,
            };
            let unready = pods
                .iter()
                .find(|it| !it.status.ready && !it.is_terminating());
            let example = unready
                .map(|it| format!("; {} is not", it.key_with_state()))
                .unwrap_or_default();
            (ready < wanted.min(*had)).then(|| {
                format!(
                    "{name} ({ready} of {} pods Ready{example})",
                    wanted.min(*had)
                )
            })
        };
        Some(some_of(self.workloads.iter().filter_map(lack))).filter(|it| !it.is_empty())
    }
}

impl Seen<'_> {
    /// For a node that has gone. A workload that had a Pending pod `before` is not waited for.
    pub fn awaited_placements(&self, before: &Snapshot) -> Option<String> {
        let mut pending = (self.pods)("");
        pending.retain(|it| it.node.is_empty() && !it.is_finished() && !it.is_terminating());
        // A DaemonSet's pod may be meant for the node that has gone.
        pending.retain(|it| !it.spec.has_scheduling_gates && !it.is_controlled_by("DaemonSet"));
        pending.retain(|pod| !before.pods_on("").iter().any(|it| it.is_sibling_of(pod)));
        let names = some_of(pending.iter().map(|it| it.key()));
        (!pending.is_empty()).then(|| format!("a node for {names}"))
    }
}
