//! Resource quantities such as `500m`, `1.5Gi` and `2e3`.

use std::{fmt, iter::Sum, ops::Add, str::FromStr};

use serde::{Deserialize, Deserializer, de};

/// Held in billionths, the precision to which Kubernetes rounds up, and capped at 2^63 - 1 units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Quantity(i128);

const NANOS: i128 = 1_000_000_000;
const LARGEST: i128 = i64::MAX as i128 * NANOS;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a quantity, such as 500m, 2 or 1.5Gi")]
pub struct BadQuantity(String);

impl Quantity {
    pub const ZERO: Self = Self(0);

    pub fn from_units(units: i64) -> Self {
        Self(i128::from(units) * NANOS)
    }

    /// Whole units, rounded up.
    ///
    /// Upstream: <https://github.com/kubernetes/apimachinery/blob/v0.36.2/pkg/api/resource/quantity.go#L814-L816>
    pub fn units(self) -> i64 {
        self.in_steps_of(NANOS)
    }

    /// Thousandths, rounded up.
    pub fn millis(self) -> i64 {
        self.in_steps_of(NANOS / 1000)
    }

    fn in_steps_of(self, step: i128) -> i64 {
        let steps =
            i64::try_from(self.0.unsigned_abs().div_ceil(step.unsigned_abs())).unwrap_or(i64::MAX);
        if self.0 < 0 { -steps } else { steps }
    }
}

impl FromStr for Quantity {
    type Err = BadQuantity;

    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        parse(text.trim()).ok_or_else(|| BadQuantity(text.to_owned()))
    }
}

/// Upstream: <https://github.com/kubernetes/apimachinery/blob/v0.36.2/pkg/api/resource/quantity.go#L278-L392>
fn parse(text: &str) -> Option<Quantity> {
    let (sign, text) = text
        .strip_prefix('-')
        .map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| {
            (-1, rest)
        });
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let (tens, twos): (i32, u32) = match suffix {
        "" => (0, 0),
        "n" => (-9, 0),
        "u" => (-6, 0),
        "m" => (-3, 0),
        "k" | "M" | "G" | "T" | "P" | "E" => (3 * ("kMGTPE".find(suffix)? as i32 + 1), 0),
        "Ki" | "Mi" | "Gi" | "Ti" | "Pi" | "Ei" => {
            (0, 10 * ("KMGTPE".find(&suffix[..1])? as u32 + 1))
        }
        _ => (suffix.strip_prefix(['e', 'E'])?.parse().ok()?, 0),
    };
    // Digits past the nineteenth can only round up, and would overflow beside a binary suffix.
    let (mut digits, mut scale, mut inexact) =
        (0u128, i64::from(tens) + 9 - fraction.len() as i64, false);
    for digit in whole.bytes().chain(fraction.bytes()) {
        if digits < 10u128.pow(19) {
            digits = digits * 10 + u128::from(digit - b'0');
        } else {
            (scale, inexact) = (scale + 1, inexact || digit != b'0');
        }
    }
    let digits = (digits + u128::from(inexact)) << twos;
    let power = 10u128.saturating_pow(u32::try_from(scale.unsigned_abs()).unwrap_or(u32::MAX));
    let nanos = if scale < 0 {
        digits.div_ceil(power)
    } else {
        digits.saturating_mul(power)
    };
    Some(Quantity(
        sign * nanos.min(LARGEST.unsigned_abs()).cast_signed(),
    ))
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).clamp(-LARGEST, LARGEST))
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// The largest binary suffix that is exact, else whole units, else thousandths.
impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let units = self.units();
        if self.0 % NANOS != 0 {
            return write!(formatter, "{}m", self.millis());
        }
        let power = if units == 0 {
            0
        } else {
            units.trailing_zeros() as usize / 10
        };
        write!(
            formatter,
            "{}{}",
            units >> (10 * power),
            ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power]
        )
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;

        impl de::Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a quantity, such as 500m, 2 or 1.5Gi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                Ok(Quantity::from_units(number))
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_i64(number.try_into().unwrap_or(i64::MAX))
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(TextOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn every_notation_is_read() {
        for (text, millis) in [
            ("500m", 500),
            (".5", 500),
            ("+2.", 2000),
            ("1.5Ki", 1_536_000),
            ("1e3", 1_000_000),
            ("-1k", -1_000_000),
        ] {
            assert_eq!(quantity(text).millis(), millis, "{text}");
        }
        assert_eq!(quantity("1E").units(), 10i64.pow(18));
    }

    #[test]
    fn fractions_round_up_and_extremes_are_capped() {
        assert_eq!(
            (
                quantity("0.0001").millis(),
                quantity("100m").units(),
                quantity("1e-999").millis()
            ),
            (1, 1, 1)
        );
        for huge in [
            "1e2147483647",
            "99999999999999999999999999999999999999999Ei",
        ] {
            assert_eq!(quantity(huge).units(), i64::MAX);
        }
    }

    #[test]
    fn near_misses_are_refused() {
        for text in ["", "Gi", "1GB", "1K", "1.2.3", "1 Gi", "1e", "--1"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
