//! The pods of each controller.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Pod, Snapshot, Workload};

/// A Deployment's pods are one family, whichever ReplicaSet owns them.
pub(super) struct Family<'a> {
    pub workload: Option<&'a Workload>,
    /// Never empty.
    pub pods: Vec<&'a Pod>,
}

pub(super) struct Families<'a> {
    pub all: Vec<Family<'a>>,
    by_owner: FxHashMap<(&'a str, usize), usize>,
}

/// Replicas share their owner reference, so its address stands for it.
fn owner_of(pod: &Pod) -> Option<(&str, usize)> {
    let owner = pod.meta.owner.as_ref().filter(|it| it.controller)?;
    Some((&pod.meta.namespace, Arc::as_ptr(owner).addr()))
}

impl<'a> Families<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (mut all, mut by_owner) = (Vec::<Family>::new(), FxHashMap::default());
        let mut by_name = FxHashMap::default();
        for pod in snapshot
            .pods
            .iter()
            .filter(|it| !it.is_static() && !it.is_finished())
        {
            let Some(owner) = owner_of(pod) else { continue };
            let at = *by_owner.entry(owner).or_insert_with(|| {
                *by_name
                    .entry(pod.manager_name(snapshot))
                    .or_insert_with(|| {
                        all.push(Family {
                            workload: snapshot.workload_of(pod),
                            pods: Vec::new(),
                        });
                        all.len() - 1
                    })
            });
            all[at].pods.push(pod);
        }
        Self { all, by_owner }
    }

    pub fn position_of(&self, pod: &Pod) -> Option<usize> {
        self.by_owner.get(&owner_of(pod)?).copied()
    }
}
