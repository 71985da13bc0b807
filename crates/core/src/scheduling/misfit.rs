//! Why a pod does not fit a node.

use serde::Serialize;

use super::Incoming;
use crate::model::{Taint, Text};

/// The first filter that fails. [`Incoming::describe`] puts it in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Misfit<'a> {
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

impl Misfit<'_> {
    /// Whether the scheduler thinks that taking pods off the node might help.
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
    pub fn describe(&self, misfit: Misfit) -> String {
        let fixed = match misfit {
            Misfit::Claim => self.claims.fault.as_deref().unwrap_or_default(),
            Misfit::Cordoned => "cordoned",
            Misfit::NodeName => "not the pod's nodeName",
            Misfit::Taint(Taint { key, value, effect }) => {
                let equals = if value.is_empty() { "" } else { "=" };
                return format!("untolerated taint {key}{equals}{value}:{effect}");
            }
            Misfit::NodeAffinity => "outside the pod's node selector or affinity",
            Misfit::Ports => "host port in use",
            Misfit::Resources {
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
            Misfit::DiskInUse => "the pod's disk is in use",
            Misfit::ClaimInUse => "the pod's ReadWriteOncePod claim is in use",
            Misfit::AttachLimit => "volume attach limit reached",
            Misfit::VolumeAffinity => "outside the node affinity of the pod's volume",
            Misfit::NoVolumeToBind => "no volume for the pod's claim",
            Misfit::VolumeZone => "outside the zone of the pod's volume",
            Misfit::SpreadLabel => "no label for the pod's topology spread",
            Misfit::Spread => "topology spread would be too uneven",
            Misfit::PodAffinity => "pod affinity not met",
            Misfit::PodAntiAffinity => "pod anti-affinity not met",
            Misfit::ExistingAntiAffinity => "another pod's anti-affinity keeps it away",
        };
        fixed.to_owned()
    }
}
