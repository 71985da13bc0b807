//! Shares out time among phases, and fits grace into it. The worst-case plan and a live run use the
//! same rules.

use super::{Grace, Order, Policy, Timing};

/// The runtime never gets less, so no phase is cut shorter while its band has time left.
const LEAST_PHASE_MILLIS: i64 = 2_000;
/// A timer that fires a moment late must not cost a pod a whole second.
const LATENESS_MILLIS: i64 = 250;

/// What a pod gets when time is no object.
pub(crate) fn wanted(own: i64, policy: &Policy) -> Grace {
    match policy.grace_override {
        Some((seconds, setting)) => Grace {
            seconds,
            limited_by: (seconds != own).then_some(setting),
        },
        None => Grace {
            seconds: own,
            limited_by: None,
        },
    }
}

/// The band whose seconds a phase spends. Under a clock, a band with none shares those of the band
/// before it.
pub(crate) fn time_band(order: &Order, phase: usize) -> usize {
    let (band, policy) = (order.phases[phase].slot.band, &order.policy);
    let lender = || (0..=band).rfind(|&at| policy.bands[at].seconds > 0);
    if policy.timing == Timing::Untimed {
        band
    } else {
        lender().unwrap_or(band)
    }
}

/// Sets what each phase leaves for later ones, and then the worst case.
pub(super) fn allot(order: &mut Order) {
    let (bands, margin) = (order.policy.bands.clone(), order.policy.margin_seconds);
    let time_bands: Vec<usize> = (0..order.phases.len())
        .map(|phase| time_band(order, phase))
        .collect();
    let longest = |order: &Order, phase: usize| {
        order.phases[phase]
            .pods
            .iter()
            .map(|&pod| order.members[pod].grace.seconds)
            .max()
            .unwrap_or(0)
    };
    let mut shares = vec![0; time_bands.len()];
    for (at, band) in bands.iter().enumerate() {
        let mut sharers = (0..time_bands.len()).filter(|&phase| time_bands[phase] == at);
        let Some(first) = sharers.next() else {
            continue;
        };
        // Modest phases take what they need, and the others split the rest of the half evenly.
        let mut later: Vec<_> = sharers
            .map(|phase| (longest(order, phase).max(1) + margin, phase))
            .collect();
        later.sort_unstable();
        let (mut half, mut whole) = (band.seconds.max(0) / 2, band.seconds.max(0));
        for (served, &(need, phase)) in later.iter().enumerate() {
            shares[phase] = need.min(half / (later.len() - served) as i64);
            (half, whole) = (half - shares[phase], whole - shares[phase]);
        }
        shares[first] = whole;
    }
    let mut kept_by_next = 0;
    for (at, phase) in order.phases.iter_mut().enumerate().rev() {
        let later = || at + 1..time_bands.len();
        let empty_bands =
            (phase.slot.band + 1..bands.len()).filter(|band| !time_bands.contains(band));
        phase.kept_in_band_seconds = later()
            .filter(|&it| time_bands[it] == time_bands[at])
            .map(|it| shares[it])
            .sum();
        let kept = later()
            .map(|it| shares[it])
            .chain(empty_bands.map(|band| bands[band].seconds.max(0)))
            .sum();
        kept_by_next = i64::max(kept, kept_by_next);
        phase.kept_in_all_seconds = kept_by_next;
    }

    let (mut now, mut spent) = (0, vec![0; bands.len()]);
    for (at, &time_band) in time_bands.iter().enumerate() {
        let window = Window::open(order, at, now * 1000, spent[time_band] * 1000);
        for pod in order.phases[at].pods.clone() {
            order.members[pod].grace = window.fit(order.members[pod].grace, now * 1000);
        }
        let duration = longest(order, at);
        (
            order.phases[at].start_seconds,
            order.phases[at].duration_seconds,
        ) = (now, duration);
        (now, spent[time_band]) = (now + duration, spent[time_band] + duration);
    }
}

/// The time that a phase has. Instants are in milliseconds from the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    /// When the next phase begins at the latest.
    pub closes_at: Option<i64>,
    /// When grace has to be over.
    pub grace_ends_at: Option<i64>,
    most_seconds: Option<i64>,
    setting: &'static str,
}

impl Window {
    /// For a phase that begins now, after earlier ones have spent some of its band.
    pub fn open(order: &Order, at: usize, now: i64, spent: i64) -> Self {
        let (policy, phase) = (&order.policy, &order.phases[at]);
        let (band, kept) = (
            &policy.bands[time_band(order, at)],
            phase.kept_in_band_seconds * 1000,
        );
        let left_in_band = band.seconds.max(0) * 1000 - spent;
        let closes_at = match policy.timing {
            Timing::Untimed => None,
            Timing::Bands => Some(now + left_in_band - kept),
            Timing::Deadline(seconds) => Some((seconds - phase.kept_in_all_seconds) * 1000),
        };
        let closes_at = closes_at.map(|at| at.max((now + LEAST_PHASE_MILLIS).min(at + kept)));
        let is_last = at + 1 == order.phases.len() && phase.kept_in_all_seconds == 0;
        let margin = if is_last {
            0
        } else {
            policy.margin_seconds * 1000
        };
        // Waiting for a budget spends no band unless the band is a clock, so the cap is the worst
        // case's.
        let earlier = (0..at).filter(|&other| time_band(order, other) == time_band(order, at));
        let planned: i64 = earlier
            .map(|other| order.phases[other].duration_seconds)
            .sum();
        let most_seconds = (policy.caps_grace && policy.timing != Timing::Bands)
            .then_some(band.seconds - phase.kept_in_band_seconds - planned);
        Self {
            closes_at,
            grace_ends_at: closes_at.map(|at| at - margin),
            most_seconds,
            setting: band.setting,
        }
    }

    /// For pods that are left when the last phase is over.
    pub fn remainder(order: &Order) -> Self {
        let closes_at = order.deadline_seconds().map(|seconds| seconds * 1000);
        Self {
            closes_at,
            grace_ends_at: closes_at,
            most_seconds: None,
            setting: order.policy.bands[0].setting,
        }
    }

    /// The same window for a run that began at `start`.
    pub fn from(self, start: i64) -> Self {
        Self {
            closes_at: self.closes_at.map(|at| start + at),
            grace_ends_at: self.grace_ends_at.map(|at| start + at),
            ..self
        }
    }

    /// The same time, without the cap that the phase's band puts on grace.
    pub fn uncapped(self) -> Self {
        Self {
            most_seconds: None,
            ..self
        }
    }

    /// The seconds that a pod gets if it is asked in time.
    pub fn capped(&self, grace: Grace) -> i64 {
        self.most_seconds
            .map_or(grace.seconds, |most| grace.seconds.min(most.max(1)))
    }

    /// Never cuts to 0, which would remove the pod's object while its containers run.
    pub fn fit(&self, grace: Grace, now: i64) -> Grace {
        let left = self
            .grace_ends_at
            .map(|end| (end - now + LATENESS_MILLIS) / 1000);
        match left
            .into_iter()
            .chain(self.most_seconds)
            .min()
            .map(|most| most.max(1))
        {
            Some(seconds) if seconds < grace.seconds => Grace {
                seconds,
                limited_by: Some(self.setting),
            },
            _ => grace,
        }
    }
}
