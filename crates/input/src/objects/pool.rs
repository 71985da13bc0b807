//! Lets replicas share their spec, labels and owner.

use std::{
    borrow::Borrow,
    hash::Hash,
    sync::{Arc, PoisonError, RwLock},
};

use rustc_hash::FxHashSet;
use winddown_core::model::{Labels, Meta, Owner, PodSpec};

#[derive(Default)]
pub(super) struct Pool {
    specs: Shared<Arc<PodSpec>>,
    labels: Shared<Labels>,
    owners: Shared<Arc<Owner>>,
}

struct Shared<T>(RwLock<FxHashSet<T>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: Clone + Eq + Hash> Shared<T> {
    fn find<Key: Eq + Hash>(&self, key: &Key) -> Option<T>
    where
        T: Borrow<Key>,
    {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(key)
            .cloned()
    }

    fn share(&self, value: T) -> T {
        self.find(&value).unwrap_or_else(|| self.add(value))
    }

    fn add(&self, value: T) -> T {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        known.get(&value).cloned().unwrap_or_else(|| {
            known.insert(value.clone());
            value
        })
    }

    fn retain(&self, used: impl FnMut(&T) -> bool) {
        self.0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(used);
    }
}

impl Pool {
    pub fn spec(&self, spec: PodSpec) -> Arc<PodSpec> {
        // Parsing leaves spare room in each list, and a copy has none.
        self.specs
            .find(&spec)
            .unwrap_or_else(|| self.specs.add(Arc::new(spec.clone())))
    }

    pub fn meta(&self, meta: Meta) -> Meta {
        Meta {
            labels: self.labels.share(meta.labels),
            owner: meta.owner.map(|it| self.owners.share(it)),
            ..meta
        }
    }

    pub fn forget_unused(&self) {
        self.specs.retain(|spec| Arc::strong_count(spec) > 1);
        self.owners.retain(|owner| Arc::strong_count(owner) > 1);
        self.labels.retain(Labels::is_shared);
    }
}
