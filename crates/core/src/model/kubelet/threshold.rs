//! Eviction signals and thresholds, parsed as the kubelet parses them.

use std::{fmt, str::FromStr};

use serde::{Serialize, Serializer};

use super::{ConfigFault, KubeletConfig};
use crate::{
    model::{Behaviour, Labels, Quantity, Version, duration::GoDuration},
    wording::NotFound,
};

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/api/types.go#L26>
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Signal {
    Memory,
    AllocatableMemory,
    NodeFs,
    NodeFsInodes,
    ImageFs,
    ImageFsInodes,
    ContainerFs,
    ContainerFsInodes,
    Pids,
}

impl Signal {
    pub const ALL: [(Self, &str); 9] = [
        (Self::Memory, "memory.available"),
        (Self::AllocatableMemory, "allocatableMemory.available"),
        (Self::NodeFs, "nodefs.available"),
        (Self::NodeFsInodes, "nodefs.inodesFree"),
        (Self::ImageFs, "imagefs.available"),
        (Self::ImageFsInodes, "imagefs.inodesFree"),
        (Self::ContainerFs, "containerfs.available"),
        (Self::ContainerFsInodes, "containerfs.inodesFree"),
        (Self::Pids, "pid.available"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

impl FromStr for Signal {
    type Err = NotFound;

    fn from_str(text: &str) -> Result<Self, NotFound> {
        let found = Self::ALL.into_iter().find(|(_, name)| *name == text);
        found
            .map(|(signal, _)| signal)
            .ok_or_else(|| NotFound::among("signal", text, Self::ALL.map(|(_, name)| name)))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Serialize for Signal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Amount(Quantity),
    /// From 0 to 1, in the kubelet's own precision.
    Fraction(f32),
}

impl Level {
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/api/types.go#L111-L117>
    pub fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Amount(amount) => amount.units(),
            Self::Fraction(fraction) => (capacity as f64 * f64::from(fraction)) as i64,
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        match text.strip_suffix('%') {
            Some(percent) => (percent
                .parse::<f32>()
                .map(|percent| Self::Fraction(percent / 100.0)))
            .map_err(|_| format!("{text:?} is not a percentage")),
            None => text
                .parse::<Quantity>()
                .map(Self::Amount)
                .map_err(|fault| fault.to_string()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Threshold {
    pub signal: Signal,
    pub level: Level,
    /// The level as written, such as `10%`.
    pub written: String,
    /// `evictionHard` or `evictionSoft`.
    pub field: &'static str,
    /// How long it must be met before the kubelet acts.
    pub grace_period: GoDuration,
    pub minimum_reclaim: Option<Level>,
}

impl Threshold {
    /// A soft threshold with a grace period of zero is hard too.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L1142-L1144>
    pub fn is_hard(&self) -> bool {
        self.grace_period == GoDuration::ZERO
    }
}

/// What `evictionHard` holds when the configuration file leaves it out.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/defaults_linux.go#L22-L28>
pub fn default_hard_thresholds(version: Version) -> Labels {
    let image_inodes = version
        .has(Behaviour::ImageFsInodesDefault)
        .then_some((Signal::ImageFsInodes, "5%"));
    [
        (Signal::Memory, "100Mi"),
        (Signal::NodeFs, "10%"),
        (Signal::NodeFsInodes, "5%"),
        (Signal::ImageFs, "15%"),
    ]
    .into_iter()
    .chain(image_inodes)
    .map(|(signal, level)| (signal.name(), level.into()))
    .collect()
}

impl KubeletConfig {
    /// The thresholds as written, hard ones first. Those that the kubelet derives from them are not
    /// included.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L128-L168>
    pub fn thresholds(&self) -> Result<Vec<Threshold>, ConfigFault> {
        let periods = by_signal(
            "evictionSoftGracePeriod",
            &self.eviction_soft_grace_period,
            |_, text| match text
                .parse::<GoDuration>()
                .map_err(|fault| fault.to_string())?
            {
                period if period >= GoDuration::ZERO => Ok(period),
                period => Err(format!(
                    "invalid eviction grace period specified: {period}, must be a positive value"
                )),
            },
        )?;
        let reclaims = by_signal(
            "evictionMinimumReclaim",
            &self.eviction_minimum_reclaim,
            minimum_reclaim,
        )?;
        let mut thresholds = Vec::new();
        for (field, written) in [
            ("evictionHard", &self.eviction_hard),
            ("evictionSoft", &self.eviction_soft),
        ] {
            for (signal, level) in by_signal(field, written, threshold_level)? {
                let Some(level) = level else { continue };
                let grace_period = match periods.iter().find(|(it, _)| *it == signal) {
                    _ if field == "evictionHard" => GoDuration::ZERO,
                    Some((_, period)) => *period,
                    None => {
                        let message = format!(
                            "grace period must be specified for the soft eviction threshold {signal}"
                        );
                        return Err(ConfigFault::new(field, message));
                    }
                };
                let minimum_reclaim = reclaims
                    .iter()
                    .find(|(it, _)| *it == signal)
                    .map(|(_, level)| *level);
                let written = written.value(signal.name()).unwrap_or_default().to_owned();
                thresholds.push(Threshold {
                    signal,
                    level,
                    written,
                    field,
                    grace_period,
                    minimum_reclaim,
                });
            }
        }
        Ok(thresholds)
    }
}

fn by_signal<T>(
    field: &str,
    written: &Labels,
    parse: impl Fn(Signal, &str) -> Result<T, String>,
) -> Result<Vec<(Signal, T)>, ConfigFault> {
    let entry = |name: &str, text| {
        let signal = name
            .parse()
            .map_err(|_| format!("unsupported eviction signal {name}"))?;
        Ok((signal, parse(signal, text)?))
    };
    written
        .iter()
        .map(|(name, text)| entry(name, text).map_err(|why: String| ConfigFault::new(field, why)))
        .collect()
}

/// `None` for `0%` and `100%`, which turn a threshold off.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L381-L424>
fn threshold_level(signal: Signal, text: &str) -> Result<Option<Level>, String> {
    if text == "0%" || text == "100%" {
        return Ok(None);
    }
    match Level::parse(text)? {
        Level::Fraction(..0.0) => Err(format!(
            "eviction percentage threshold {signal} must be >= 0%: {text}"
        )),
        Level::Fraction(it) if it > 1.0 => Err(format!(
            "eviction percentage threshold {signal} must be <= 100%: {text}"
        )),
        Level::Amount(it) if it <= Quantity::ZERO => Err(format!(
            "eviction threshold {signal} must be positive: {text}"
        )),
        level => Ok(Some(level)),
    }
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L459-L494>
fn minimum_reclaim(signal: Signal, text: &str) -> Result<Level, String> {
    match Level::parse(text)? {
        Level::Fraction(..=0.0) => Err(format!(
            "eviction percentage minimum reclaim {signal} must be positive: {text}"
        )),
        Level::Amount(it) if it < Quantity::ZERO => Err(format!(
            "negative eviction minimum reclaim specified for {signal}"
        )),
        level => Ok(level),
    }
}
