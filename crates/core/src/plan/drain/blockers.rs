//! A pod that holds a drain up, and the classes of reason.

use serde::Serialize;

use crate::model::{Budget, Origin, Pod, Snapshot, Text};

macro_rules! classes {
    ($($class:ident $name:literal $meaning:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum BlockerClass { $($class),* }

        impl BlockerClass {
            pub const ALL: &[Self] = &[$(Self::$class),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$class => $name),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$class => $meaning),* }
            }
        }
    };
}

classes! {
    Never "never" "The eviction is refused even when every pod is healthy";
    NeedsRoom "needs-room" "A replacement fits nowhere else, so the budget does not recover";
    NeedsRepair "needs-repair" "Pods that are not Ready use the budget up";
    NeedsFlag "needs-flag" "The drainer refuses the pod without --force or the like";
    Outage "outage" "With --outages refuse: the workload would have no Ready pod, and no second one can be started";
    NodeUnreachable "node-unreachable" "No kubelet will confirm that the pod has stopped";
    HeldByFinalizer "held-by-finalizer" "The pod is past its grace period, and a finalizer keeps it";
    Transient "transient" "A change that is under way will free the pod, such as a starting pod or a rollout";
    OperatorReleases "operator-releases" "The pod's operator reacts to the drain, and has what it needs";
    AutoscalerAddsRoom "autoscaler-adds-room" "A replacement fits nowhere now, and an autoscaler can add a node for it";
}

impl BlockerClass {
    pub fn blocks(self) -> bool {
        self < Self::Transient
    }

    /// The pod can be told to stop, and only its object stays.
    pub fn is_about_removal(self) -> bool {
        matches!(self, Self::NodeUnreachable | Self::HeldByFinalizer)
    }

    /// A second look, moments later, may find it gone.
    pub fn could_pass(self) -> bool {
        matches!(self, Self::NeedsRoom | Self::NeedsRepair)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Blocker {
    pub pod: Text,
    pub node: Text,
    pub class: BlockerClass,
    /// It may turn out either way, so it makes the verdict `unknown` whatever its class.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub uncertain: bool,
    pub message: String,
    /// What would unblock it.
    pub remedy: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<Text>,
    /// Who manages the budget, or else the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Where the budget is written, or else the pod.
    #[serde(skip)]
    pub place: Origin,
}

impl Blocker {
    pub fn blocks(&self) -> bool {
        self.class.blocks() && !self.uncertain
    }

    /// Whether `winddown drain` refuses to begin because of it.
    pub fn prevents_start(&self) -> bool {
        self.blocks() && !self.class.is_about_removal()
    }
}

/// A blocker before it is tied to a pod.
#[derive(Clone, Debug)]
pub(super) struct Cause {
    pub class: BlockerClass,
    pub uncertain: bool,
    pub message: String,
    pub remedy: String,
}

impl Cause {
    pub fn new(class: BlockerClass, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            class,
            uncertain: false,
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    pub fn waiting(message: String) -> Self {
        Self::new(BlockerClass::Transient, message, "nothing: the drain waits")
    }

    /// `remedy` is what would settle it.
    pub fn doubted(self, remedy: impl Into<String>) -> Self {
        Self {
            uncertain: true,
            remedy: remedy.into(),
            ..self
        }
    }

    /// Of several causes for one pod, the gravest is told.
    pub fn gravity(&self) -> (bool, bool) {
        (self.class.blocks(), self.uncertain)
    }

    pub fn blocking(
        self,
        pod: &Pod,
        node: &str,
        budgets: &[&Budget],
        snapshot: &Snapshot,
    ) -> Blocker {
        let of_budget = budgets.iter().find_map(|it| it.meta.owner.as_deref());
        let of_budget =
            of_budget.map(|it| format!("{}/{}/{}", it.kind, pod.meta.namespace, it.name));
        let of_pod = || snapshot.workload_of(pod).map(|it| it.object_name());
        let unlisted = || {
            let owner = pod.meta.controller()?;
            Some(format!(
                "{}/{}/{}",
                owner.kind, pod.meta.namespace, owner.name
            ))
        };
        Blocker {
            pod: pod.key(),
            node: node.into(),
            class: self.class,
            uncertain: self.uncertain,
            message: self.message,
            remedy: self.remedy,
            budgets: budgets.iter().map(|budget| budget.meta.key()).collect(),
            owner: of_budget.or_else(of_pod).or_else(unlisted),
            place: match budgets.first() {
                Some(budget) => budget.origin.at("/spec"),
                None => pod.origin.at("/metadata"),
            },
        }
    }
}
