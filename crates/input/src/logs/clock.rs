//! Puts the lines of a log on one time axis, although klog prints neither year nor zone.

use std::sync::LazyLock;

use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    tz::Offset,
};
use regex::bytes::{Captures, Regex};
use winddown_core::plan::observed::{Event, LogTime, TimeKnown};

use super::pattern;

const DAY_SECONDS: f64 = 86_400.0;
const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stamp {
    #[default]
    None,
    Instant(Timestamp),
    Local {
        year: Option<i16>,
        month: i8,
        day: i8,
        time: Time,
    },
}

impl Stamp {
    /// The kubelet's own `header` wins, for a prefix is coarser and later. The `prefix` gives the
    /// year.
    pub fn of(prefix: &str, header: &str) -> Self {
        static KLOG: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?-u)[IWEF](\d\d)(\d\d) +(\d\d:\d\d:\d\d(?:\.\d+)?) "));
        static SYSLOG: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?-u)([A-Z][a-z]{2}) +(\d\d?) (\d\d:\d\d:\d\d(?:\.\d+)?)"));
        let dated = dated(prefix);
        let local = |found: Captures, month: i8| {
            let (day, time) = (
                part(&found, 2)?.parse().ok()?,
                part(&found, 3)?.parse().ok()?,
            );
            // The prefix can be in another zone, and so on the other side of New Year.
            let year = dated.map(|near| near.year() + i16::from((near.month() - month) / 11));
            Some(Self::Local {
                year,
                month,
                day,
                time,
            })
        };
        let klog = || {
            KLOG.captures(header.as_bytes())
                .and_then(|it| Some((part(&it, 1)?.parse().ok()?, it)))
        };
        let syslog = || {
            let found = SYSLOG.captures(prefix.as_bytes())?;
            Some((
                MONTHS
                    .iter()
                    .position(|name| Some(*name) == part(&found, 1))? as i8
                    + 1,
                found,
            ))
        };
        let whole = |at: DateTime| Self::Local {
            year: Some(at.year()),
            month: at.month(),
            day: at.day(),
            time: at.time(),
        };
        let stamp = klog()
            .and_then(|(month, found)| local(found, month))
            .or(dated.map(whole));
        stamp
            .or_else(|| syslog().and_then(|(month, found)| local(found, month)))
            .unwrap_or_default()
    }

    /// `ts` counts milliseconds, and seconds in some releases.
    pub fn of_json(ts: &str) -> Option<Self> {
        const LATEST_SECONDS: f64 = 1e11;
        let Ok(number) = ts.parse::<f64>() else {
            return ts.parse().ok().map(Self::Instant);
        };
        let microseconds = number * if number > LATEST_SECONDS { 1e3 } else { 1e6 };
        Timestamp::from_microsecond(microseconds.round() as i64)
            .ok()
            .map(Self::Instant)
    }

    fn in_year(self, usual_year: i16) -> Option<LogTime> {
        let (instant, known) = match self {
            Self::None => return None,
            Self::Instant(instant) => (instant, TimeKnown::Utc),
            Self::Local {
                year,
                month,
                day,
                time,
            } => {
                let date = Date::new(year.unwrap_or(usual_year), month, day).ok()?;
                let known = if year.is_some() {
                    TimeKnown::WithoutZone
                } else {
                    TimeKnown::WithoutYear
                };
                (
                    Offset::UTC.to_timestamp(date.to_datetime(time)).ok()?,
                    known,
                )
            }
        };
        Some(LogTime {
            seconds: instant.as_microsecond() as f64 / 1e6,
            known,
        })
    }
}

fn part<'a>(found: &Captures<'a>, group: usize) -> Option<&'a str> {
    str::from_utf8(found.get(group)?.as_bytes()).ok()
}

fn dated(prefix: &str) -> Option<DateTime> {
    static ISO: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u)\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?"));
    static JOURNAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?-u)"__REALTIME_TIMESTAMP"\s*:\s*"(\d+)""#));
    let written = ISO
        .captures(prefix.as_bytes())
        .and_then(|found| part(&found, 0)?.parse().ok());
    written.or_else(|| {
        let microseconds = part(&JOURNAL.captures(prefix.as_bytes())?, 1)?
            .parse()
            .ok()?;
        Some(Offset::UTC.to_datetime(Timestamp::from_microsecond(microseconds).ok()?))
    })
}

/// Also turns a log around that has its newest line first.
pub fn set_times(events: &mut [Event], mut stamps: Vec<Stamp>) {
    let has_leap_day = stamps.iter().any(|stamp| {
        matches!(
            stamp,
            Stamp::Local {
                month: 2,
                day: 29,
                ..
            }
        )
    });
    let stated = stamps.iter().find_map(|stamp| {
        if let Stamp::Local { year, .. } = stamp {
            *year
        } else {
            None
        }
    });
    let first_year = stated.unwrap_or(if has_leap_day { 2000 } else { 2001 });
    let times: Vec<f64> = stamps
        .iter()
        .filter_map(|stamp| Some(stamp.in_year(first_year)?.seconds))
        .collect();
    let steps = |wanted| {
        times
            .windows(2)
            .filter(|pair| pair[0].total_cmp(&pair[1]) == wanted)
            .count()
    };
    if steps(std::cmp::Ordering::Greater) > steps(std::cmp::Ordering::Less) + 1 {
        events.reverse();
        stamps.reverse();
    }
    // Years are counted in seconds, so that a leap day stays a valid date in whichever it falls.
    let year_seconds =
        DAY_SECONDS * f64::from(Date::new(first_year, 1, 1).map_or(365, Date::days_in_year));
    let (mut years, mut previous) = (0.0, None::<LogTime>);
    for (event, stamp) in events.iter_mut().zip(stamps) {
        let Some(mut time) = stamp.in_year(first_year) else {
            event.time = LogTime {
                known: TimeKnown::Nothing,
                ..previous.unwrap_or_default()
            };
            continue;
        };
        if time.known == TimeKnown::WithoutYear {
            let step = previous.map_or(0.0, |previous| {
                time.seconds + years * year_seconds - previous.seconds
            });
            // A step far back is New Year, and one of almost a year is a straggler from before it.
            years += f64::from(step < -year_seconds / 2.0)
                - f64::from(step > year_seconds - DAY_SECONDS);
            time.seconds += years * year_seconds;
        }
        (event.time, previous) = (time, Some(time));
    }
}
