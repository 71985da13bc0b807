//! KubeVirt's VirtualMachineInstances, as far as they decide about an eviction.

use serde::Deserialize;

use super::{Condition, Meta, Pod, Snapshot, Text, snapshot::find_sorted};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VirtualMachine {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: VirtualMachineSpec,
    pub status: VirtualMachineStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VirtualMachineSpec {
    pub eviction_strategy: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VirtualMachineStatus {
    pub conditions: Vec<Condition>,
}

impl VirtualMachine {
    pub fn cannot_migrate(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        !self.is_moved_by_others()
            && conditions.any(|it| it.name == "LiveMigratable" && !it.holds())
    }

    /// KubeVirt only marks it, for another controller to act on.
    pub fn is_moved_by_others(&self) -> bool {
        self.spec.eviction_strategy == "External"
    }

    /// Whether KubeVirt's webhook refuses the eviction of its pod.
    ///
    /// Upstream: <https://github.com/kubevirt/kubevirt/blob/d923fdb815cd2016ddaebdaaa51db04133576d72/pkg/virt-api/webhooks/validating-webhook/admitters/pod-eviction-admitter.go>
    pub fn refuses_eviction(&self) -> bool {
        match &*self.spec.eviction_strategy {
            "LiveMigrate" | "External" => true,
            "LiveMigrateIfPossible" => !self.cannot_migrate(),
            _ => false,
        }
    }
}

impl Snapshot {
    pub fn virtual_machine_of(&self, pod: &Pod) -> Option<&VirtualMachine> {
        let owner = pod.meta.controller();
        let owner = owner.filter(|it| it.kind == "VirtualMachineInstance")?;
        find_sorted(
            &self.virtual_machines,
            |it| &it.meta,
            &pod.meta.namespace,
            &owner.name,
        )
    }
}
