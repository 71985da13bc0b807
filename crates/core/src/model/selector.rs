//! Label selectors, as objects hold them and as `-l` takes them.

use std::{fmt, str::FromStr};

use serde::Deserialize;

use super::{Labels, Text};

/// All requirements must hold, so an empty selector matches everything. A null selector is
/// `Option::None`.
///
/// Upstream: <https://github.com/kubernetes/apimachinery/blob/v0.36.2/pkg/apis/meta/v1/helpers.go#L36-L74>
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Written")]
pub struct Selector {
    pub requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Only in a NodePool's requirements.
    Gte,
    Lte,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

impl From<Written> for Selector {
    fn from(written: Written) -> Self {
        let mut selector = Self::from(&written.match_labels);
        selector.requirements.extend(written.match_expressions);
        selector
    }
}

impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        Self {
            requirements: labels
                .iter()
                .map(|(key, value)| Requirement::equal(key, value))
                .collect(),
        }
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements
            .iter()
            .all(|requirement| requirement.accepts(labels.value(&requirement.key)))
    }

    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }
}

impl Requirement {
    pub fn equal(key: &str, value: &str) -> Self {
        Self {
            key: key.into(),
            operator: Operator::In,
            values: vec![value.into()],
        }
    }

    /// `value` is the label's, or `None` if the key is absent.
    ///
    /// Upstream: <https://github.com/kubernetes/apimachinery/blob/v0.36.2/pkg/labels/selector.go#L247-L294>
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|wanted| wanted == value));
        let compared = || match &self.values[..] {
            [bound] => Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
            _ => None,
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compared().is_some_and(|order| order.is_gt()),
            Operator::Lt => compared().is_some_and(|order| order.is_lt()),
            Operator::Gte => compared().is_some_and(|order| order.is_ge()),
            Operator::Lte => compared().is_some_and(|order| order.is_le()),
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a label requirement, such as app=web, tier!=db, zone in (a,b) or !spot")]
pub struct BadSelector(String);

impl FromStr for Selector {
    type Err = BadSelector;

    /// Upstream: <https://github.com/kubernetes/apimachinery/blob/v0.36.2/pkg/labels/selector.go#L907-L913>
    fn from_str(text: &str) -> Result<Self, BadSelector> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let requirements = parts
            .map(|part| requirement(part.trim()).ok_or_else(|| BadSelector(part.trim().into())));
        Ok(Self {
            requirements: requirements.collect::<Result<_, _>>()?,
        })
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let negated = text.strip_prefix('!').map(str::trim_start);
    let text = negated.unwrap_or(text);
    let (key, rest) = text.split_at(text.find(|c| !in_word(c)).unwrap_or(text.len()));
    let rest = rest.trim_start();
    let set = |word| {
        rest.strip_prefix(word)?
            .trim_start()
            .strip_prefix('(')?
            .strip_suffix(')')
    };
    let (operator, values) = match (negated, rest) {
        (Some(_), "") => (Operator::DoesNotExist, vec![]),
        (Some(_), _) => return None,
        (None, "") => (Operator::Exists, vec![]),
        _ => [
            ("==", Operator::In),
            ("=", Operator::In),
            ("!=", Operator::NotIn),
            (">", Operator::Gt),
            ("<", Operator::Lt),
        ]
        .into_iter()
        .find_map(|(sign, operator)| Some((operator, vec![rest.strip_prefix(sign)?])))
        .or_else(|| Some((Operator::In, set("in")?.split(',').collect())))
        .or_else(|| Some((Operator::NotIn, set("notin")?.split(',').collect())))?,
    };
    let values: Vec<Text> = values
        .into_iter()
        .map(|value| value.trim().into())
        .collect();
    (!key.is_empty() && values.iter().all(|value| value.chars().all(in_word))).then(|| {
        Requirement {
            key: key.into(),
            operator,
            values,
        }
    })
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let parts = self.requirements.iter().map(
            |Requirement {
                 key,
                 operator,
                 values,
             }| {
                let list = values.join(",");
                match (operator, values.len()) {
                    (Operator::In, 1) => format!("{key}={list}"),
                    (Operator::NotIn, 1) => format!("{key}!={list}"),
                    (Operator::In, _) => format!("{key} in ({list})"),
                    (Operator::NotIn, _) => format!("{key} notin ({list})"),
                    (Operator::Exists, _) => key.to_string(),
                    (Operator::DoesNotExist, _) => format!("!{key}"),
                    (Operator::Gt, _) => format!("{key}>{list}"),
                    (Operator::Lt, _) => format!("{key}<{list}"),
                    (Operator::Gte, _) => format!("{key}>={list}"),
                    (Operator::Lte, _) => format!("{key}<={list}"),
                }
            },
        );
        formatter.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_selectors_match_as_kubectl_does() {
        let labels: Labels = [("app", "web".into()), ("cores", "8".into())]
            .into_iter()
            .collect();
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in [
            "",
            "app",
            " app == web ",
            "app in (db, web),!spot",
            "zone!=a",
            "zone notin (a)",
            "cores>4",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in ["app=db", "app=", "!app", "app=web,zone", "cores<8"] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["=a", "a=b,", "a in b", "a: b", "!a=b", "a in (b"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
