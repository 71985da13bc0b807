//! Operators whose budgets allow nothing in healthy operation, and who lift them when a node is
//! cordoned.

use super::{Budget, Pod};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetOperator {
    CloudNativePg,
    Longhorn,
    Rook,
    Strimzi,
}

impl BudgetOperator {
    pub fn name(self) -> &'static str {
        match self {
            Self::CloudNativePg => "CloudNativePG",
            Self::Longhorn => "Longhorn",
            Self::Rook => "Rook",
            Self::Strimzi => "Strimzi",
        }
    }

    /// What it does about a cordon, as a predicate.
    pub fn reaction(self) -> &'static str {
        match self {
            Self::CloudNativePg => "switches the primary to another instance",
            Self::Longhorn => {
                "deletes the budget once the node's volumes are detached and have a replica elsewhere"
            }
            Self::Rook => "lifts the budget of this failure domain while Ceph is healthy",
            Self::Strimzi => "rolls the pod itself, if its Drain Cleaner is installed",
        }
    }

    /// Whether `other` could take over the role of `pod`.
    pub fn is_peer(self, pod: &Pod, other: &Pod) -> bool {
        let label = match self {
            Self::CloudNativePg => "cnpg.io/cluster",
            Self::Longhorn => "longhorn.io/component",
            Self::Rook => "app",
            Self::Strimzi => "strimzi.io/cluster",
        };
        other.meta.namespace == pod.meta.namespace
            && other.meta.name != pod.meta.name
            && other.meta.labels.get(label) == pod.meta.labels.get(label)
            && other.meta.labels.has(label)
    }
}

impl Budget {
    /// Known by the owner, or by the marks of the budgets that the operator writes.
    pub fn operator(&self) -> Option<BudgetOperator> {
        let group = self
            .meta
            .owner
            .as_ref()
            .and_then(|owner| owner.api_version.split('/').next())
            .unwrap_or_default();
        let requirements = || {
            self.spec
                .selector
                .iter()
                .flat_map(|selector| &selector.requirements)
        };
        let selects =
            |key: &str, value: &str| requirements().any(|it| it.key == key && it.values == [value]);
        let managed_by = self
            .meta
            .labels
            .value("app.kubernetes.io/managed-by")
            .unwrap_or_default();
        let selects_primary =
            selects("cnpg.io/instanceRole", "primary") || selects("role", "primary");
        if group == "postgresql.cnpg.io" || requirements().any(|it| it.key == "cnpg.io/cluster") {
            // The budget of the replicas is an ordinary one.
            selects_primary.then_some(BudgetOperator::CloudNativePg)
        } else if group == "longhorn.io" || selects("longhorn.io/component", "instance-manager") {
            Some(BudgetOperator::Longhorn)
        } else if group == "ceph.rook.io" || self.meta.name.starts_with("rook-ceph-osd") {
            Some(BudgetOperator::Rook)
        } else if group.ends_with("strimzi.io")
            || managed_by.starts_with("strimzi")
            || self.meta.labels.has("strimzi.io/cluster")
        {
            Some(BudgetOperator::Strimzi)
        } else {
            None
        }
    }
}
