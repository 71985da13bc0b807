//! Lets replicas share their spec, labels and owner.

use std::{
    hash::Hash,
    sync::{Arc, Mutex, PoisonError},
};

use rustc_hash::FxHashSet;
use winddown_core::model::{Labels, Meta, Owner, PodSpec};

#[derive(Default)]
pub(super) struct Pool {
    specs: Shared<Arc<PodSpec>>,
    labels: Shared<Labels>,
    owners: Shared<Arc<Owner>>,
}

struct Shared<T>(Mutex<FxHashSet<T>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Eq + Hash> Shared<T> {
    fn share(&self, value: T) -> T {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(&value).cloned().unwrap_or_else(|| {
            known.insert(value.clone());
            value
        })
    }

    fn retain(&self, used: impl FnMut(&T) -> bool) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(used);
    }
}

impl Pool {
    pub fn spec(&self, spec: PodSpec) -> Arc<PodSpec> {
        // Parsing leaves spare room in each list, and a copy has none.
        let known = self.specs.0.lock().unwrap_or_else(PoisonError::into_inner).get(&spec).cloned();
        known.unwrap_or_else(|| self.specs.share(Arc::new(spec.clone())))
    }

    pub fn meta(&self, meta: Meta) -> Meta {
        Meta { labels: self.labels.share(meta.labels), owner: meta.owner.map(|it| self.owners.share(it)), ..meta }
    }

    pub fn forget_unused(&self) {
        self.specs.retain(|spec| Arc::strong_count(spec) > 1);
        self.owners.retain(|owner| Arc::strong_count(owner) > 1);
        self.labels.retain(Labels::is_shared);
    }
}
