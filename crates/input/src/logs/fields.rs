//! The keys and values behind a message, from klog's text or its JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use winddown_core::model::Text;

/// Strings are unquoted, and lists and structures stay as written.
#[derive(Debug, Default, PartialEq)]
pub struct Fields(BTreeMap<String, String>);

/// How JSON logs name an object.
#[derive(Deserialize)]
struct Reference {
    namespace: String,
    name: String,
}

impl Fields {
    /// A value that is cut off ends the fields.
    pub fn of_text(mut text: &str) -> Self {
        let mut fields = BTreeMap::new();
        while let Some((key, rest)) = text.split_once('=') {
            let (value, length) = match rest.strip_prefix('"') {
                Some(quoted) => {
                    let (value, length) = unquote(quoted);
                    (value, length.map(|length| length + 1))
                }
                None => {
                    let length = bare_length(rest);
                    (rest[..length.unwrap_or(0)].to_owned(), length)
                }
            };
            let Some(length) = length else { break };
            fields.entry(key.trim().to_owned()).or_insert(value);
            text = &rest[length..];
        }
        Self(fields)
    }

    pub fn of_json(text: &str) -> Option<Self> {
        let raw: BTreeMap<String, &RawValue> = serde_json::Deserializer::from_str(text)
            .into_iter()
            .next()?
            .ok()?;
        let plain = |value: &RawValue| {
            serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
        };
        Some(Self(
            raw.into_iter()
                .map(|(key, value)| (key, plain(value)))
                .collect(),
        ))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn number(&self, key: &str) -> Option<i32> {
        self.get(key)?.parse().ok()
    }

    /// As `namespace/name`.
    pub fn pod(&self) -> Option<Text> {
        let written = self.get("pod")?;
        Some(serde_json::from_str(written).map_or_else(|_| written.into(), Reference::key))
    }

    pub fn pods(&self) -> Option<Vec<Text>> {
        let written = self.get("pods")?;
        let words = || {
            written
                .split(['[', ']', '"', ',', ' '])
                .filter(|it| !it.is_empty())
                .map(Text::from)
                .collect()
        };
        let references = serde_json::from_str::<Vec<Reference>>(written);
        Some(references.map_or_else(
            |_| words(),
            |pods| pods.into_iter().map(Reference::key).collect(),
        ))
    }
}

impl Reference {
    fn key(self) -> Text {
        [self.namespace, self.name].join("/").into()
    }
}

/// Reads a Go or JSON string from just behind its opening quote. Also gives its length with the
/// closing quote, if it has one.
pub fn unquote(text: &str) -> (String, Option<usize>) {
    let (mut value, mut rest) = (String::new(), text.chars());
    while let Some(next) = rest.next() {
        match next {
            '"' => return (value, Some(text.len() - rest.as_str().len())),
            '\\' => value.push(match rest.next() {
                Some('n' | 'r' | 't') | None => ' ',
                Some('u') => {
                    let code = u32::from_str_radix(&String::from_iter(rest.by_ref().take(4)), 16);
                    code.ok()
                        .and_then(char::from_u32)
                        .unwrap_or(char::REPLACEMENT_CHARACTER)
                }
                Some(other) => other,
            }),
            _ => value.push(next),
        }
    }
    (value, None)
}

/// Up to the first space outside brackets and quotes. `None` if a bracket stays open.
fn bare_length(text: &str) -> Option<usize> {
    let (mut depth, mut quoted, mut bytes) = (0i64, false, text.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' if quoted => _ = bytes.next(),
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b' ' | b'\t' if depth <= 0 => return Some(at),
            _ => {}
        }
    }
    (depth <= 0).then_some(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_pods_read_alike_in_every_notation() {
        let expected = Some(vec![Text::from("a/b"), Text::from("c/d")]);
        for text in [
            r#" pods=["a/b","c/d"] x=1"#,
            " pods=[a/b c/d]",
            r#" pods="[a/b c/d]""#,
        ] {
            assert_eq!(Fields::of_text(text).pods(), expected, "{text}");
        }
        let json = r#"{"pods":[{"name":"b","namespace":"a"},{"name":"d","namespace":"c"}]}"#;
        assert_eq!(Fields::of_json(json).unwrap().pods(), expected);
    }

    #[test]
    fn a_key_inside_a_value_is_no_key_and_a_cut_value_is_none() {
        let fields =
            Fields::of_text(r#" err="a \" pod=x" status={"a":"} pod=y"} gracePeriod=3> pod="a/"#);
        assert_eq!(
            (
                fields.get("err"),
                fields.pod(),
                fields.number("gracePeriod")
            ),
            (Some("a \" pod=x"), None, None)
        );
    }
}
