//! NodeVolumeLimits: how many volumes of one CSI driver a node can attach.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/nodevolumelimits/csi.go#L257-L355>

use rustc_hash::FxHashMap;

use crate::{
    model::{Behaviour, Pod, Storage, Text, VolumeSource, format_text},
    scheduling::{Cluster, FilterFailure, Resident},
};

/// A driver, and the volume's handle or else its claim.
type VolumeId<'a> = (&'a str, Text);

/// The incoming pod's distinct volumes.
pub struct Attachments<'a>(Vec<VolumeId<'a>>);

/// One node's volumes. Empty if the node limits none of the pod's drivers.
#[derive(Clone, Default)]
pub struct Attached<'a> {
    limits: Vec<(&'a str, i32)>,
    users: FxHashMap<VolumeId<'a>, i32>,
    /// These hold their place even when their pod is taken off the node.
    by_attachment: Vec<VolumeId<'a>>,
}

impl<'a> Attachments<'a> {
    pub fn of(pod: &'a Pod, storage: &'a Storage) -> Self {
        let mut volumes: Vec<_> = volumes_of(pod, storage).collect();
        volumes.sort_unstable();
        volumes.dedup();
        Self(volumes)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn on(&self, cluster: &Cluster<'a>, node: usize) -> Attached<'a> {
        let (storage, mut attached) = (&cluster.snapshot.storage, Attached::default());
        if self.0.is_empty() {
            return attached;
        }
        let drivers = storage
            .csi_node(cluster.name_of(node))
            .into_iter()
            .flat_map(|it| &it.spec.drivers);
        let used = drivers.filter(|driver| self.0.iter().any(|(name, _)| *name == driver.name));
        attached.limits = used
            .filter_map(|driver| Some((driver.name.as_str(), driver.allocatable.count?)))
            .collect();
        cluster
            .residents(node)
            .iter()
            .for_each(|resident| attached.change(storage, resident, 1));
        if cluster.version.has(Behaviour::AttachmentsCount) && !attached.limits.is_empty() {
            attached
                .by_attachment
                .extend(
                    cluster
                        .attachments_on(node)
                        .iter()
                        .filter_map(|attachment| {
                            let csi = storage
                                .volume(&attachment.spec.source.persistent_volume_name)?
                                .spec
                                .csi
                                .as_ref()?;
                            Some((attachment.spec.attacher.as_str(), csi.volume_handle.clone()))
                        }),
                );
            attached.by_attachment.sort_unstable();
            attached.by_attachment.dedup();
        }
        attached
    }

    pub fn check(&self, attached: &Attached<'a>) -> Result<(), FilterFailure<'static>> {
        let exceeded = attached.limits.iter().any(|&(driver, limit)| {
            let unused = |volumes: &[VolumeId<'a>]| {
                volumes
                    .iter()
                    .filter(|volume| volume.0 == driver && !attached.users.contains_key(*volume))
                    .count()
            };
            let (new, used) = (
                unused(&self.0),
                attached
                    .users
                    .keys()
                    .filter(|volume| volume.0 == driver)
                    .count(),
            );
            new > 0 && (used + unused(&attached.by_attachment) + new) as i32 > limit
        });
        if exceeded {
            Err(FilterFailure::AttachLimit)
        } else {
            Ok(())
        }
    }
}

impl<'a> Attached<'a> {
    pub fn change(&mut self, storage: &'a Storage, resident: &Resident<'a>, sign: i32) {
        if self.limits.is_empty() || !resident.has_claims {
            return;
        }
        for volume in volumes_of(resident.pod, storage) {
            let users = self.users.remove(&volume).unwrap_or(0) + sign;
            if users > 0 {
                self.users.insert(volume, users);
            }
        }
    }
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/nodevolumelimits/csi.go#L389-L454>
fn volumes_of<'a>(pod: &'a Pod, storage: &'a Storage) -> impl Iterator<Item = VolumeId<'a>> {
    pod.spec.volumes.iter().filter_map(move |volume| {
        let (name, template) = match &volume.source {
            VolumeSource::Claim(name) => (name.clone(), None),
            VolumeSource::Ephemeral(template) => (
                format_text!("{}-{}", pod.meta.name, volume.name),
                Some(&**template),
            ),
            _ => return None,
        };
        let claim = storage
            .claim(&pod.meta.namespace, &name)
            .map(|claim| &claim.spec)
            .or(template)?;
        let csi = storage
            .volume(&claim.volume_name)
            .and_then(|volume| volume.spec.csi.as_ref());
        let id = csi.map_or_else(
            || format_text!("{}/{name}", pod.meta.namespace),
            |csi| csi.volume_handle.clone(),
        );
        Some((storage.driver_of(claim)?.as_str(), id))
    })
}
