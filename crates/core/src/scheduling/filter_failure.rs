//! Why a pod does not fit a node.

use serde::Serialize;

use super::Incoming;
use crate::model::{Taint, Text};

/// The first filter that fails. [`Incoming::describe`] puts it in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FilterFailure<'a> {
    /// A claim rules out every node.
    Claim,
    Cordoned,
    NodeName,
    Taint(&'a Taint),
    NodeAffinity,
    Ports,
    Resources {
        too_many_pods: bool,
        /// One bit for each entry of the pod's request.
        short: u32,
        /// The node would be too small even if it were empty.
        oversized: bool,
    },
    DiskInUse,
    ClaimInUse,
    AttachLimit,
    VolumeAffinity,
    NoVolumeToBind,
    VolumeZone,
    SpreadLabel,
    Spread,
    PodAffinity,
    PodAntiAffinity,
    ExistingAntiAffinity,
}

impl FilterFailure<'_> {
    /// Whether the scheduler thinks that taking pods off the node might help.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/preemption/preemption.go#L174-L196>
    pub fn is_resolvable(self) -> bool {
        match self {
            Self::Resources { oversized, .. } => !oversized,
            Self::Ports | Self::DiskInUse | Self::ClaimInUse | Self::AttachLimit => true,
            Self::Spread | Self::PodAntiAffinity | Self::ExistingAntiAffinity => true,
            _ => false,
        }
    }
}

/// Nodes that are out for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RuledOut {
    pub reason: String,
    pub nodes: Vec<Text>,
}

impl RuledOut {
    /// The largest group first.
    pub fn grouped<'n, Why: Eq + std::hash::Hash>(
        nodes: impl IntoIterator<Item = (&'n Text, Why)>,
        describe: impl Fn(Why) -> String,
    ) -> Vec<Self> {
        let mut groups = rustc_hash::FxHashMap::<Why, Vec<Text>>::default();
        nodes
            .into_iter()
            .for_each(|(node, why)| groups.entry(why).or_default().push(node.clone()));
        let mut groups: Vec<_> = groups
            .into_iter()
            .map(|(why, nodes)| Self {
                reason: describe(why),
                nodes,
            })
            .collect();
        groups.sort_by(|a, b| {
            b.nodes
                .len()
                .cmp(&a.nodes.len())
                .then_with(|| a.reason.cmp(&b.reason))
        });
        groups
    }
}

impl Incoming<'_, '_> {
    /// A phrase about the node, such as "insufficient cpu".
    pub fn describe(&self, failure: FilterFailure) -> String {
        let fixed = match failure {
            FilterFailure::Claim => self.claims.fault.as_deref().unwrap_or_default(),
            FilterFailure::Cordoned => "cordoned",
            FilterFailure::NodeName => "not the pod's nodeName",
            FilterFailure::Taint(Taint { key, value, effect }) => {
                let equals = if value.is_empty() { "" } else { "=" };
                return format!("untolerated taint {key}{equals}{value}:{effect}");
            }
            FilterFailure::NodeAffinity => "outside the pod's node selector or affinity",
            FilterFailure::Ports => "host port in use",
            FilterFailure::Resources {
                too_many_pods,
                short,
                oversized,
            } => {
                let lacking = self
                    .request
                    .iter()
                    .zip(0..32)
                    .filter(|(_, bit)| short >> bit & 1 == 1);
                let names = crate::wording::some_of(lacking.map(|((name, _), _)| name));
                return match (oversized, too_many_pods, short) {
                    (true, ..) => format!("less allocatable {names} than the pod requests"),
                    (_, true, 0) => "too many pods".to_owned(),
                    (_, true, _) => format!("too many pods, and insufficient {names}"),
                    _ => format!("insufficient {names}"),
                };
            }
            FilterFailure::DiskInUse => "the pod's disk is in use",
            FilterFailure::ClaimInUse => "the pod's ReadWriteOncePod claim is in use",
            FilterFailure::AttachLimit => "volume attach limit reached",
            FilterFailure::VolumeAffinity => "outside the node affinity of the pod's volume",
            FilterFailure::NoVolumeToBind => "no volume for the pod's claim",
            FilterFailure::VolumeZone => "outside the zone of the pod's volume",
            FilterFailure::SpreadLabel => "no label for the pod's topology spread",
            FilterFailure::Spread => "topology spread would be too uneven",
            FilterFailure::PodAffinity => "pod affinity not met",
            FilterFailure::PodAntiAffinity => "pod anti-affinity not met",
            FilterFailure::ExistingAntiAffinity => "another pod's anti-affinity keeps it away",
        };
        fixed.to_owned()
    }
}
