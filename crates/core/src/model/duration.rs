//! Durations as Go writes them: `30s`, `1m30s`, `1.5h`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GoDuration {
    pub nanos: i64,
}

const SECOND: i64 = 1_000_000_000;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a duration: write a number and its unit, such as 30s or 1m30s")]
pub struct BadDuration(String);

impl GoDuration {
    pub const ZERO: Self = Self { nanos: 0 };

    pub const fn from_seconds(seconds: i64) -> Self {
        Self {
            nanos: seconds.saturating_mul(SECOND),
        }
    }

    /// Whole seconds, truncated as the kubelet does.
    pub fn seconds(self) -> i64 {
        self.nanos / SECOND
    }

    /// For a limit of which zero means none.
    pub fn positive_millis(self) -> Option<i64> {
        (self.nanos > 0).then_some(self.nanos / 1_000_000)
    }

    /// Zero if negative.
    pub fn unsigned(self) -> std::time::Duration {
        std::time::Duration::from_nanos(self.nanos.try_into().unwrap_or(0))
    }
}

impl FromStr for GoDuration {
    type Err = BadDuration;

    fn from_str(text: &str) -> Result<Self, BadDuration> {
        parse(text.trim())
            .map(|nanos| Self { nanos })
            .ok_or_else(|| BadDuration(text.to_owned()))
    }
}

fn parse(text: &str) -> Option<i64> {
    let negative = text.starts_with('-');
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0i64;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        };
        let nanos = (number.parse::<f64>().ok()? * unit as f64).round();
        total = total.checked_add((nanos < i64::MAX as f64).then_some(nanos as i64)?)?;
        if tail.is_empty() {
            return Some(if negative { -total } else { total });
        }
        rest = tail;
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (sign, nanos) = (
            if self.nanos < 0 { "-" } else { "" },
            self.nanos.saturating_abs(),
        );
        let (minutes, seconds) = (nanos / (60 * SECOND), (nanos % (60 * SECOND)) as f64 / 1e9);
        match minutes {
            0 if (1..SECOND).contains(&nanos) => {
                write!(formatter, "{sign}{}ms", nanos as f64 / 1e6)
            }
            0 => write!(formatter, "{sign}{seconds}s"),
            1..60 => write!(formatter, "{sign}{minutes}m{seconds}s"),
            _ => write!(
                formatter,
                "{sign}{}h{}m{seconds}s",
                minutes / 60,
                minutes % 60
            ),
        }
    }
}

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::Text::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_and_print_as_in_go() {
        for (text, printed) in [
            ("90s", "1m30s"),
            ("1.5h", "1h30m0s"),
            ("0", "0s"),
            (".5s", "500ms"),
            ("-1m1s", "-1m1s"),
        ] {
            assert_eq!(text.parse::<GoDuration>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn a_bare_number_an_unknown_unit_and_an_overflow_are_refused() {
        for text in ["", "30", "1d", "s", "1m30", "1 s", "9999999999h"] {
            assert!(text.parse::<GoDuration>().is_err(), "{text}");
        }
    }
}
