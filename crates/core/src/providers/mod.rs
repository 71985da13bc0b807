//! Who needs whom among the pods of one node.
//!
//! Each pod is given at most one [`Role`]: by annotation, else by what it mounts, else by a
//! catalogue of well-known names. The role says which other pods use it. Pods are named by their
//! position in the slice that was passed in.

mod catalogue;
mod cycles;
mod needs;
mod recognise;
mod role;
#[cfg(test)]
pub(crate) mod tests;
mod violation;

pub use role::*;
pub use violation::*;

use crate::model::{Pod, Snapshot, Storage, Text};

/// On a provider: a role's name, with `:DRIVER` for storage, or `none`.
pub const PROVIDES_ANNOTATION: &str = "winddown/provides";
/// On a user: pods or workloads as `NAME` or `NAMESPACE/NAME`, or roles, separated by commas.
pub const NEEDS_ANNOTATION: &str = "winddown/needs";
/// On a user: the same, or `*`.
pub const DOES_NOT_NEED_ANNOTATION: &str = "winddown/does-not-need";

#[derive(Clone, Debug, Default)]
pub struct Dependencies {
    pub providers: Vec<Provider>,
    /// Free of cycles.
    pub needs: Vec<Need>,
    pub cycles: Vec<Cycle>,
    /// Pods whose [`PROVIDES_ANNOTATION`] names no role. They are treated as if they had none.
    pub bad_annotations: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub pod: usize,
    pub role: Role,
    pub evidence: Clue,
    /// For storage: the CSI driver that it serves, or the end of its name. Empty if unknown.
    pub driver: Text,
    /// Replicas on other nodes can take over.
    pub replicated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Need {
    pub user: usize,
    pub provider: usize,
    pub role: Role,
    pub reason: Reason,
    /// The user is harmed if the provider goes first. Other needs only shape winddown's own order.
    pub firm: bool,
}

/// Each pod needs the next, and the last needs the first.
#[derive(Clone, Debug, PartialEq)]
pub struct Cycle {
    pub pods: Vec<usize>,
    /// The need that was given up: its provider has the lowest priority, and so stops first.
    pub dropped: Need,
}

impl Dependencies {
    /// For the pods of one node, in a cluster that has others.
    pub fn among(pods: &[&Pod], storage: &Storage) -> Self {
        Self::infer(pods, storage, false)
    }

    /// As [`Self::among`], but on a cluster's only node no replica elsewhere can stand in for DNS
    /// or Ceph.
    pub fn in_cluster(pods: &[&Pod], snapshot: &Snapshot) -> Self {
        Self::infer(
            pods,
            &snapshot.storage,
            matches!(&snapshot.nodes[..], [only] if !only.assumed),
        )
    }

    fn infer(pods: &[&Pod], storage: &Storage, only_node: bool) -> Self {
        let mut found = Self::default();
        for (at, pod) in pods.iter().enumerate().filter(|(_, pod)| is_running(pod)) {
            let declared =
                recognise::by_annotation(at, pod).unwrap_or_else(|recognise::UnknownRole| {
                    found.bad_annotations.push(at);
                    None
                });
            found
                .providers
                .extend(declared.unwrap_or_else(|| recognise::by_inference(at, pod)));
        }
        found.needs = needs::find(pods, &found.providers, storage, only_node);
        found.cycles = cycles::remove(pods, &mut found.needs);
        found
    }

    pub fn provider(&self, pod: usize) -> Option<&Provider> {
        self.providers.iter().find(|provider| provider.pod == pod)
    }

    /// Both halves of the inference, such as "multus mounts /etc/cni/net.d; web is on the pod
    /// network".
    pub fn evidence(&self, need: &Need, pods: &[&Pod]) -> String {
        let user = format!("{} {}", pods[need.user].family_name(), need.reason);
        match self
            .provider(need.provider)
            .filter(|_| need.reason != Reason::Annotation)
        {
            Some(provider) => format!(
                "{} {}; {user}",
                pods[need.provider].family_name(),
                provider.evidence
            ),
            None => user,
        }
    }
}

impl Cycle {
    pub fn describe(&self, pods: &[&Pod]) -> String {
        let names: Vec<Text> = self
            .pods
            .iter()
            .chain(self.pods.first())
            .map(|&pod| pods[pod].key())
            .collect();
        let first = pods[self.dropped.provider].key();
        format!(
            "dependency cycle: {}; {first} stops first, as none has a lower priority",
            names.join(" needs ")
        )
    }
}

/// A mirror can show the end of an earlier boot while its static pod runs again.
fn is_running(pod: &Pod) -> bool {
    !pod.is_finished() || pod.is_static()
}
