//! Objects of one kind, kept current by a watch.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use parking_lot::{MappedRecursiveRwLockReadGuard, RecursiveRwLock, RecursiveRwLockReadGuard};
use tokio::time::Instant;
use winddown_core::{model::*, stop::ErrorKind};

use crate::{ApiError, Change, Trouble};

/// A failing watch says so every two seconds, and one that has recovered says nothing.
const DOUBT: Duration = Duration::from_secs(3);

pub trait Index: Default {
    type Item;

    fn put(&mut self, item: Self::Item);
    fn take(&mut self, item: &Self::Item);

    /// Carries over what a new list does not hold.
    fn inherit(&mut self, _earlier: &Self) {}

    fn of(items: Vec<Self::Item>) -> Self {
        let mut index = Self::default();
        items.into_iter().for_each(|item| index.put(item));
        index
    }

    fn apply(&mut self, change: Change<Self::Item>) -> Result<(), ApiError> {
        match change {
            Change::Listed(items) => *self = Self::of(items),
            Change::Changed(item) => self.put(item),
            Change::Removed(item) => self.take(&item),
            Change::Lost(error) => return Err(error),
        }
        Ok(())
    }
}

/// By `namespace/name`, or by name for a kind with no namespace.
pub type ByKey<T> = BTreeMap<Text, Arc<T>>;

pub fn in_namespace<'a, T>(
    all: &'a ByKey<T>,
    namespace: &str,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    // `0` follows `/`.
    all.range(format_text!("{namespace}/")..format_text!("{namespace}0"))
        .map(|(_, it)| &**it)
}

macro_rules! index_by_key {
    ($($kind:ty),*) => {$(
        impl Index for ByKey<$kind> {
            type Item = $kind;

            fn put(&mut self, item: $kind) {
                self.insert(item.meta.key(), Arc::new(item));
            }

            fn take(&mut self, item: &$kind) {
                self.remove(&item.meta.key());
            }
        }
    )*};
}
/// All of a Namespace that is read.
#[derive(Clone, serde::Deserialize)]
pub struct Namespace {
    #[serde(rename = "metadata")]
    pub meta: Meta,
}

index_by_key!(
    Namespace,
    Autoscaler,
    CsiNode,
    Pod,
    Node,
    Workload,
    Budget,
    Service,
    Quota,
    NodePool,
    Claim,
    PersistentVolume,
    StorageClass,
    VolumeAttachment
);

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    /// The kind may be absent, forbidden, or arrive later.
    Optional,
}

/// For tasks to share.
#[derive(Default)]
pub struct Cache<I>(RecursiveRwLock<Watched<I>>, AtomicU64);

#[derive(Default)]
struct Watched<I> {
    items: I,
    /// The first list has come, or for an optional kind has failed.
    is_listed: bool,
    lost_at: Option<Instant>,
}

impl<I: Index> Cache<I> {
    pub fn read(&self) -> MappedRecursiveRwLockReadGuard<'_, I> {
        RecursiveRwLockReadGuard::map(self.0.read(), |it| &it.items)
    }

    pub fn is_listed(&self) -> bool {
        self.0.read().is_listed
    }

    /// It grows with each change that the watch brings.
    pub fn changes(&self) -> u64 {
        self.1.load(Ordering::Relaxed)
    }

    pub fn is_current(&self) -> bool {
        let watched = self.0.read();
        watched.is_listed && watched.lost_at.is_none_or(|at| at.elapsed() > DOUBT)
    }

    pub async fn follow(
        &self,
        task: &'static str,
        need: Need,
        mut changes: BoxStream<'_, Change<I::Item>>,
    ) {
        let mut trouble = Trouble::with(task);
        while let Some(change) = changes.next().await {
            let outcome = match change {
                Change::Lost(error)
                    if need == Need::Optional && error.kind == ErrorKind::NotFound =>
                {
                    self.replace(I::default())
                }
                // Readers wait for the lock, so a large index is built and freed outside it.
                Change::Listed(items) => self.replace(I::of(items)),
                change => self.0.write().items.apply(change),
            };
            self.1.fetch_add(outcome.is_ok().into(), Ordering::Relaxed);
            if trouble.note(outcome).is_none() {
                let mut watched = self.0.write();
                watched.lost_at = Some(Instant::now());
                watched.is_listed |= need == Need::Optional;
            }
        }
    }

    fn replace(&self, mut items: I) -> Result<(), ApiError> {
        items.inherit(&self.read());
        let listed = Watched {
            items,
            is_listed: true,
            lost_at: None,
        };
        let _earlier = std::mem::replace(&mut *self.0.write(), listed);
        Ok(())
    }
}
