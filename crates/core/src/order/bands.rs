//! Priority bands, as the kubelet builds and fills them.

use std::str::FromStr;

use serde::Serialize;

use crate::model::{
    CRITICAL_PRIORITY, LONGEST_SECONDS,
    duration::GoDuration,
    kubelet::{BY_PRIORITY_FIELD, CRITICAL_FIELD, KubeletConfig, TOTAL_FIELD, band_list_fault},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Band {
    /// The lowest priority that it takes; the first band takes everything below too.
    pub priority: i32,
    pub seconds: i64,
    /// The field or flag that set the seconds.
    pub setting: &'static str,
}

/// At least one band, by ascending priority.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Bands(Vec<Band>);

impl Bands {
    /// `None` if there is no band. Among equal priorities the given order stays.
    pub fn new(bands: impl IntoIterator<Item = Band>) -> Option<Self> {
        let bounded = |band: Band| Band {
            seconds: band.seconds.clamp(-LONGEST_SECONDS, LONGEST_SECONDS),
            ..band
        };
        let mut bands: Vec<Band> = bands.into_iter().map(bounded).collect();
        bands.sort_by_key(|band| band.priority);
        (!bands.is_empty()).then_some(Self(bands))
    }

    /// Ordinary pods, then critical ones, for which the last part of the total is kept.
    pub fn ordinary_then_critical(
        total: GoDuration,
        critical: GoDuration,
        settings: [&'static str; 2],
    ) -> Self {
        let ordinary = GoDuration {
            nanos: total.nanos.saturating_sub(critical.nanos),
        };
        Self(vec![
            Band {
                priority: 0,
                seconds: ordinary.seconds().min(LONGEST_SECONDS),
                setting: settings[0],
            },
            Band {
                priority: CRITICAL_PRIORITY,
                seconds: critical.seconds().min(LONGEST_SECONDS),
                setting: settings[1],
            },
        ])
    }

    /// The bands of a valid configuration. `None` means that graceful shutdown is off.
    ///
    /// Upstream, `migrateConfig`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager.go>
    pub fn of_kubelet(config: &KubeletConfig) -> Option<Self> {
        if config.gate("GracefulNodeShutdown") == Some(false) {
            return None;
        }
        let listed = config
            .shutdown_grace_period_by_pod_priority
            .iter()
            .map(|entry| Band {
                priority: entry.priority,
                seconds: entry.shutdown_grace_period_seconds,
                setting: BY_PRIORITY_FIELD,
            });
        let (total, critical) = (
            config.shutdown_grace_period,
            config.shutdown_grace_period_critical_pods,
        );
        Self::new(listed).or_else(|| {
            (total > GoDuration::ZERO).then(|| {
                Self::ordinary_then_critical(total, critical, [TOTAL_FIELD, CRITICAL_FIELD])
            })
        })
    }

    /// Reads `PRIORITY:SECONDS,...`.
    pub fn parse(text: &str, setting: &'static str) -> Result<Self, BadBands> {
        fn number<T: FromStr>(text: &str) -> Option<T> {
            text.trim().parse().ok()
        }
        let band = |pair: &str| {
            let (priority, seconds) = pair.split_once(':')?;
            let seconds = number(seconds.trim().trim_end_matches('s'))?;
            Some(Band {
                priority: number(priority)?,
                seconds,
                setting,
            })
        };
        let pairs = text.split(',').filter(|pair| !pair.trim().is_empty());
        let bands =
            pairs.map(|pair| band(pair).ok_or_else(|| BadBands::Pair(pair.trim().to_owned())));
        let bands = Self::new(bands.collect::<Result<Vec<_>, _>>()?)
            .ok_or_else(|| BadBands::Pair(text.to_owned()))?;
        match band_list_fault(bands.iter().map(|band| (band.priority, band.seconds))) {
            Some(message) => Err(BadBands::List(message)),
            None => Ok(bands),
        }
    }

    /// The first band of equal priority, else the last one below, else the lowest.
    ///
    /// Upstream, `groupByPriority`: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager.go>
    pub fn position_of(&self, priority: i32) -> usize {
        let at = self.0.partition_point(|band| band.priority < priority);
        if self.0.get(at).is_some_and(|band| band.priority == priority) {
            at
        } else {
            at.saturating_sub(1)
        }
    }

    /// The delay that the kubelet asks of logind: empty bands count too.
    pub fn total_seconds(&self) -> i64 {
        self.0.iter().map(|band| band.seconds).sum()
    }

    /// Who is in a band, in words.
    pub fn title(&self, position: usize) -> String {
        let own = self.0[position].priority;
        match (
            position,
            self.0[position..].iter().find(|band| band.priority > own),
        ) {
            (0, None) => "every priority".to_owned(),
            (0, Some(next)) => format!("priority below {}", next.priority),
            (_, None) => format!("priority {own} and above"),
            (_, Some(next)) if next.priority - 1 == own => format!("priority {own}"),
            (_, Some(next)) => format!("priority {own} to {}", next.priority - 1),
        }
    }
}

impl std::ops::Deref for Bands {
    type Target = [Band];

    fn deref(&self) -> &[Band] {
        &self.0
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadBands {
    #[error("{0:?} is not PRIORITY:SECONDS, as in 0:60,2000000000:20")]
    Pair(String),
    #[error("{0}")]
    List(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_joins_the_band_at_or_below_its_priority() {
        let bands = Bands::parse("2000000001:10, 0:60, 2000000000:10", "").unwrap();
        let positions =
            [-5, 0, 1_000_000_000, 2_000_000_000, 2_000_001_000].map(|it| bands.position_of(it));
        assert_eq!(positions, [0, 0, 0, 1, 2]);
    }

    #[test]
    fn of_two_equal_bands_an_exact_priority_takes_the_first_and_a_higher_one_the_last() {
        let bands = Bands::new([5, 9].map(|seconds| Band {
            priority: 100,
            seconds,
            setting: "",
        }))
        .unwrap();
        assert_eq!((bands.position_of(100), bands.position_of(101)), (0, 1));
    }
}
