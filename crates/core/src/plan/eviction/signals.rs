//! Reads each signal from a node's statistics, and holds it against the thresholds.

use serde::Serialize;

use crate::model::{
    Behaviour, Version,
    kubelet::{ConfigFault, KubeletConfig, Level, Signal, Threshold},
    stats::{Filesystem, Memory, Summary},
};

/// Which disks hold images and containers' writable layers.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L1151-L1194>
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiskLayout {
    #[default]
    OneDisk,
    /// Images and writable layers share a disk of their own.
    ImageDisk,
    /// Images have a disk of their own; writable layers are on the node's.
    SplitImages,
}

impl DiskLayout {
    /// Statistics name no devices, so disks are told apart by their size and how full they are.
    pub fn of(summary: &Summary, version: Version) -> Self {
        let differ = |a: &Option<Filesystem>, b: &Option<Filesystem>| {
            let size = |it: &Option<Filesystem>| {
                it.as_ref()
                    .and_then(|it| it.capacity_bytes.zip(it.available_bytes))
            };
            // The readings are taken seconds apart, so one disk can show two amounts free.
            size(a)
                .zip(size(b))
                .is_some_and(|(a, b)| a.0 != b.0 || a.1.abs_diff(b.1) > a.0 / 10)
        };
        let (node, runtime) = (&summary.node.fs, &summary.node.runtime);
        if version.has(Behaviour::SplitImageDisk)
            && differ(&runtime.image_fs, &runtime.container_fs)
        {
            Self::SplitImages
        } else if differ(node, &runtime.image_fs) {
            Self::ImageDisk
        } else {
            Self::OneDisk
        }
    }
}

/// What a signal counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Memory,
    DiskBytes,
    Inodes,
    Processes,
}

impl Signal {
    pub fn measure(self) -> Measure {
        match self {
            Self::Memory | Self::AllocatableMemory => Measure::Memory,
            Self::NodeFs | Self::ImageFs | Self::ContainerFs => Measure::DiskBytes,
            Self::NodeFsInodes | Self::ImageFsInodes | Self::ContainerFsInodes => Measure::Inodes,
            Self::Pids => Measure::Processes,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observation {
    pub available: i64,
    pub capacity: i64,
}

pub(super) fn signed(amount: u64) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}

/// `None` if the statistics lack the signal, which the kubelet then skips.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L848-L931>
pub fn observe(summary: &Summary, signal: Signal) -> Option<Observation> {
    let node = &summary.node;
    let memory = |it: Memory| {
        Some((
            it.available_bytes?,
            it.available_bytes?.saturating_add(it.working_set_bytes?),
        ))
    };
    let disk = |it: &Filesystem| match signal.measure() {
        Measure::Inodes => it.inodes_free.zip(it.inodes),
        _ => it.available_bytes.zip(it.capacity_bytes),
    };
    let (available, capacity) = match signal {
        Signal::Memory => memory(node.memory?),
        Signal::AllocatableMemory => memory(
            node.system_containers
                .iter()
                .find(|it| it.name == "pods")?
                .memory?,
        ),
        Signal::NodeFs | Signal::NodeFsInodes => disk(node.fs.as_ref()?),
        Signal::ImageFs | Signal::ImageFsInodes => disk(node.runtime.image_fs.as_ref()?),
        Signal::ContainerFs | Signal::ContainerFsInodes => {
            disk(node.runtime.container_fs.as_ref()?)
        }
        Signal::Pids => {
            let (capacity, running) = (node.rlimit?.maxpid?, node.rlimit?.curproc?);
            return Some(Observation {
                available: capacity.saturating_sub(running),
                capacity,
            });
        }
    }?;
    Some(Observation {
        available: signed(available),
        capacity: signed(capacity),
    })
}

impl Threshold {
    /// How much more can be used before it is met. Negative once it is.
    pub fn headroom(&self, seen: Observation) -> i64 {
        seen.available.saturating_sub(self.level.of(seen.capacity))
    }

    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L943-L969>
    pub fn is_met(&self, seen: Observation) -> bool {
        self.headroom(seen) < 0
    }

    /// What must be freed to end the pressure once evictions have begun, which takes the minimum
    /// reclaim too.
    pub fn shortfall(&self, seen: Observation) -> i64 {
        let reclaim = self
            .minimum_reclaim
            .map_or(0, |level| level.of(seen.capacity));
        reclaim.saturating_sub(self.headroom(seen))
    }
}

/// The thresholds as written, with those that the kubelet derives from them.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L170-L359>
pub fn thresholds_in_force(
    config: &KubeletConfig,
    layout: DiskLayout,
    version: Version,
) -> Result<Vec<Threshold>, ConfigFault> {
    let mut thresholds = config.thresholds()?;
    thresholds.retain(|it| !matches!(it.signal, Signal::ContainerFs | Signal::ContainerFsInodes));
    let limits_pods = config
        .enforce_node_allocatable
        .as_ref()
        .is_none_or(|it| it.iter().any(|scope| scope == "pods"));
    let copy = |threshold: &Threshold| {
        let signal = match (threshold.signal, layout == DiskLayout::ImageDisk) {
            (Signal::Memory, _) if limits_pods && threshold.is_hard() => Signal::AllocatableMemory,
            _ if !version.has(Behaviour::ContainerFs) => return None,
            (Signal::NodeFs, false) | (Signal::ImageFs, true) => Signal::ContainerFs,
            (Signal::NodeFsInodes, false) | (Signal::ImageFsInodes, true) => {
                Signal::ContainerFsInodes
            }
            _ => return None,
        };
        Some(Threshold {
            signal,
            ..threshold.clone()
        })
    };
    thresholds.extend(thresholds.iter().filter_map(copy).collect::<Vec<_>>());
    thresholds.sort_by_key(|it| (it.signal, !it.is_hard()));
    Ok(thresholds)
}

/// The signal's threshold that is met, a hard one first, or else the one that would be crossed
/// first. `capacity` is used only where nothing was observed.
pub fn deciding_threshold(
    thresholds: &[Threshold],
    signal: Signal,
    seen: Option<Observation>,
    capacity: Option<i64>,
) -> Option<&Threshold> {
    let own = || thresholds.iter().filter(|it| it.signal == signal);
    let met = own()
        .filter(|it| seen.is_some_and(|seen| it.is_met(seen)))
        .max_by_key(|it| it.is_hard());
    let is_share = |it: &Threshold| matches!(it.level, Level::Fraction(_));
    let comparable = own().all(is_share) || !own().any(is_share);
    met.or_else(|| {
        match seen
            .map(|seen| seen.capacity)
            .or(capacity)
            .or(comparable.then_some(1 << 40))
        {
            Some(capacity) => own().max_by_key(|it| (it.level.of(capacity), it.is_hard())),
            // A soft threshold is of use only if it comes first.
            None => own().min_by_key(|it| it.is_hard()),
        }
    })
}
