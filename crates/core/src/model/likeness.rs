//! Numbers the pods that neither a selector nor the scheduler can tell apart, so that work is done
//! once for replicas.

use std::{ptr, sync::Arc};

use rustc_hash::FxHashMap;

use super::Pod;

/// Pods are alike if they share their namespace, labels and spec. One that is being resized is like
/// no other.
#[derive(Clone, Debug, Default)]
pub struct Likenesses {
    /// For each pod, by its position.
    pub of_pod: Vec<u32>,
    /// For each likeness, the position of its first pod.
    pub first_pod: Vec<usize>,
}

impl Likenesses {
    pub fn of(pods: &[Pod]) -> Self {
        let (mut known, mut first_pod) = (FxHashMap::default(), Vec::new());
        let number = |(at, pod): (usize, &Pod)| {
            let resize = pod.status.resize.as_deref().map(ptr::from_ref);
            let key = (
                pod.meta.namespace.clone(),
                pod.meta.labels.identity(),
                Arc::as_ptr(&pod.spec),
                resize,
            );
            *known.entry(key).or_insert_with(|| {
                first_pod.push(at);
                first_pod.len() as u32 - 1
            })
        };
        Self {
            of_pod: pods.iter().enumerate().map(number).collect(),
            first_pod,
        }
    }
}
