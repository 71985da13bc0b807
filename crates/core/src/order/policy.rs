//! What decides an order, whoever carries it out.

use super::{Band, Bands};
use crate::model::{CRITICAL_PRIORITY, Pod, duration::GoDuration};

/// After SIGKILL a kubelet needs about this long to tear a pod down and say so.
pub const KUBELET_MARGIN_SECONDS: i64 = 2;

#[derive(Clone, Debug)]
pub struct Policy {
    pub bands: Bands,
    /// A band's seconds are also the most grace that a pod in it gets. Always so under
    /// [`Timing::Bands`].
    pub caps_grace: bool,
    pub timing: Timing,
    /// Taken off a grace that would fill its phase, so that the pod is gone when the next phase
    /// begins.
    pub margin_seconds: i64,
    /// No phase holds up the next for longer than this. It shortens no grace.
    pub phase_timeout_seconds: Option<i64>,
    /// The whole run fails after this long. It shortens no grace.
    pub timeout_millis: Option<i64>,
    /// Replaces each pod's own grace, and may be longer. With the setting's name.
    pub grace_override: Option<(i64, &'static str)>,
    /// Delete a refused pod at the last moment at which its grace still fits.
    pub delete_at_deadline: bool,
    /// If false, a static pod ranks as the kubelet ranks it: by the number in its manifest.
    pub static_pods_at_class_value: bool,
    /// Another drainer's own groups, lowest first. They come before bands, and no provider leaves
    /// its group.
    pub group_of: Option<fn(&Pod) -> u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// A phase lasts until its pods have gone.
    Untimed,
    /// As in the kubelet: a band's clock starts with its first phase, and time that it leaves
    /// unused is lost.
    Bands,
    /// Counted back from this many seconds after the start: a phase may use all that later ones do
    /// not keep.
    Deadline(i64),
}

impl Policy {
    /// Ordinary pods, then critical ones, each with its own grace and no limit.
    pub fn untimed() -> Self {
        let band = |priority| Band {
            priority,
            seconds: 0,
            setting: "",
        };
        Self {
            bands: Bands::new([band(0), band(CRITICAL_PRIORITY)]).expect("there are two bands"),
            caps_grace: false,
            timing: Timing::Untimed,
            margin_seconds: 0,
            phase_timeout_seconds: None,
            timeout_millis: None,
            grace_override: None,
            delete_at_deadline: false,
            static_pods_at_class_value: true,
            group_of: None,
        }
    }

    /// Bands that limit both grace and time, as in a shutdown.
    pub fn timed(bands: Bands) -> Self {
        Self {
            bands,
            caps_grace: true,
            timing: Timing::Bands,
            ..Self::untimed()
        }
    }

    /// A deadline whose last part is kept for critical pods. `settings` names the two values.
    pub fn with_reserve(
        total: GoDuration,
        critical: GoDuration,
        settings: [&'static str; 2],
    ) -> Self {
        // Critical pods may use all that is left, so with no reserve it is the total that limits
        // them.
        let settings = if critical > GoDuration::ZERO {
            settings
        } else {
            [settings[0]; 2]
        };
        let bands = Bands::ordinary_then_critical(total, critical, settings);
        let timing = Timing::Deadline(bands.total_seconds());
        Self {
            bands,
            timing,
            margin_seconds: KUBELET_MARGIN_SECONDS,
            ..Self::untimed()
        }
    }

    /// Shrinks the bands in proportion, if together they are longer than `seconds`.
    pub fn compressed_to(mut self, seconds: i64) -> Self {
        let (total, seconds) = (
            self.bands
                .iter()
                .map(|band| band.seconds.max(0))
                .sum::<i64>(),
            seconds.max(0),
        );
        if total > seconds {
            let share = |band: &Band| {
                (i128::from(band.seconds) * i128::from(seconds) / i128::from(total)) as i64
            };
            let bands = Bands::new(self.bands.iter().map(|band| Band {
                seconds: share(band),
                ..*band
            }));
            self.bands = bands.unwrap_or(self.bands);
        }
        self
    }

    /// What is left of the bands after the first `seconds`, which come off the earliest.
    pub fn after(mut self, mut seconds: i64) -> Self {
        let rest = |band: &Band| {
            let spent = band.seconds.min(seconds).max(0);
            seconds -= spent;
            Band {
                seconds: band.seconds - spent,
                ..*band
            }
        };
        self.bands = Bands::new(self.bands.iter().map(rest)).unwrap_or(self.bands);
        self
    }

    pub fn priority_of(&self, pod: &Pod) -> i32 {
        if self.static_pods_at_class_value {
            pod.priority()
        } else {
            pod.kubelet_priority()
        }
    }
}
