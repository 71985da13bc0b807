//! VolumeRestrictions: inline disks that one node cannot mount twice, and claims that only one pod
//! may use.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/volumerestrictions/volume_restrictions.go#L276-L327>

use crate::{
    model::{Disk, Pod, VolumeSource},
    scheduling::{Cluster, FilterFailure, Resident},
};

pub struct Exclusives<'a> {
    disks: Vec<&'a Disk>,
    /// ReadWriteOncePod claims, each with its namespace.
    claims: Vec<(&'a str, &'a str)>,
    claims_in_use: i32,
}

#[derive(Clone)]
pub struct Clashes {
    disks: i32,
    /// In the whole cluster.
    claims: i32,
}

impl<'a> Exclusives<'a> {
    pub fn of(pod: &'a Pod, cluster: &Cluster<'a>) -> Self {
        let namespace = pod.meta.namespace.as_str();
        let is_exclusive = |name| {
            let claim = cluster.snapshot.storage.claim(namespace, name);
            claim.is_some_and(|claim| {
                claim
                    .spec
                    .access_modes
                    .iter()
                    .any(|mode| mode == "ReadWriteOncePod")
            })
        };
        let mut claims: Vec<_> = (pod.spec.volumes.iter())
            .filter_map(|volume| match &volume.source {
                VolumeSource::Claim(name) if is_exclusive(name) => Some((namespace, name.as_str())),
                _ => None,
            })
            .collect();
        claims.sort_unstable();
        claims.dedup();
        let claims_in_use = claims
            .iter()
            .filter(|claim| cluster.claim_is_used(**claim))
            .count() as i32;
        let disks: Vec<_> = disks_of(pod).collect();
        // With nothing to object to at first, the scheduler skips the filter, even for nominated
        // pods.
        if claims_in_use == 0 && disks.is_empty() {
            claims.clear();
        }
        Self {
            disks,
            claims,
            claims_in_use,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.disks.is_empty() && self.claims.is_empty()
    }

    pub fn clashes_among(&self, residents: &[Resident]) -> Clashes {
        Clashes {
            disks: self.disk_clashes(residents),
            claims: self.claims_in_use,
        }
    }

    pub fn change(&self, clashes: &mut Clashes, resident: &Resident, sign: i32) {
        clashes.disks += sign * self.disk_clashes(std::slice::from_ref(resident));
        if !self.claims.is_empty() {
            clashes.claims += sign
                * resident
                    .named_claims()
                    .filter(|it| self.claims.contains(it))
                    .count() as i32;
        }
    }

    fn disk_clashes(&self, residents: &[Resident]) -> i32 {
        let held = || residents.iter().flat_map(|resident| disks_of(resident.pod));
        self.disks
            .iter()
            .map(|wanted| held().filter(|held| clash(wanted, held)).count() as i32)
            .sum()
    }
}

impl Clashes {
    pub fn check(&self) -> Result<(), FilterFailure<'static>> {
        match self {
            Self { disks: 1.., .. } => Err(FilterFailure::DiskInUse),
            Self { claims: 1.., .. } => Err(FilterFailure::ClaimInUse),
            _ => Ok(()),
        }
    }
}

fn disks_of(pod: &Pod) -> impl Iterator<Item = &Disk> {
    pod.spec
        .volumes
        .iter()
        .filter_map(|volume| match &volume.source {
            VolumeSource::Disk(disk) => Some(&**disk),
            _ => None,
        })
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/volumerestrictions/volume_restrictions.go#L111-L151>
fn clash(a: &Disk, b: &Disk) -> bool {
    let shareable = a.read_only && b.read_only;
    let in_default_pool = |disk: &Disk| matches!(disk.pool.as_str(), "" | "rbd");
    let same_pool = a.pool == b.pool || in_default_pool(a) && in_default_pool(b);
    (a.kind, &a.id) == (b.kind, &b.id)
        && match a.kind {
            "awsElasticBlockStore" => true,
            "rbd" => {
                !shareable
                    && same_pool
                    && a.monitors
                        .iter()
                        .any(|monitor| b.monitors.contains(monitor))
            }
            _ => !shareable,
        }
}
