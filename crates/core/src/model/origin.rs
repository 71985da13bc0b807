//! Where an object or a setting was read.

use std::{fmt, ops::Range, path::PathBuf, sync::Arc};

use super::{
    Text, format_text,
    text_index::{Outline, TextIndex},
};

/// A file, standard input, a built-in example or an endpoint.
#[derive(Default, PartialEq, Eq)]
pub struct Source {
    /// As messages show it.
    pub name: String,
    /// Set for a file on disk.
    pub path: Option<PathBuf>,
    /// The decoded text, without a byte order mark. Large dumps and live replies are not kept.
    pub text: Option<String>,
    pub index: TextIndex,
}

impl Source {
    pub fn named(name: impl Into<String>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            ..Self::default()
        })
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub source: Arc<Source>,
    /// The bytes of one YAML document, JSON value or list item in the source's text.
    pub range: Range<usize>,
    /// A JSON pointer from there to the value.
    pub pointer: Text,
}

impl Origin {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            source: Source::named(name),
            ..Self::default()
        }
    }

    /// The origin of a value further down; `pointer` is like `/spec/containers/0`.
    pub fn at(&self, pointer: &str) -> Self {
        Self {
            pointer: format_text!("{}{pointer}", self.pointer),
            ..self.clone()
        }
    }

    /// The origin of one entry of a map, whatever characters its key has.
    pub fn entry(&self, key: &str) -> Self {
        self.at(&format!("/{}", key.replace('~', "~0").replace('/', "~1")))
    }

    pub fn steps(&self) -> impl Iterator<Item = String> {
        self.pointer
            .split('/')
            .skip(1)
            .map(|step| step.replace("~1", "/").replace("~0", "~"))
    }

    /// The bytes of the key and its scalar value, or of the nearest enclosing key that is written.
    pub fn span(&self) -> Option<Range<usize>> {
        let object = self.source.text.as_ref()?.get(self.range.clone())?;
        let found = self
            .source
            .index
            .outline(&self.range, object)
            .span(self.steps(), object);
        Some(self.range.start + found.start..self.range.start + found.end)
    }

    /// As [`Self::span`], within `object`, which is the text of `range`.
    pub fn span_in(&self, object: &str) -> Range<usize> {
        Outline::of(object).span(self.steps(), object)
    }

    /// Counted from 1.
    pub fn line(&self) -> Option<usize> {
        Some(self.excerpt()?.line)
    }
}

/// `config.yaml:12`, or the source's name alone.
impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.source.name)?;
        self.line()
            .map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found<'a>(text: &'a str, pointer: &str) -> &'a str {
        &text[Origin::default().at(pointer).span_in(text)]
    }

    #[test]
    fn a_pointer_finds_its_key_and_value_in_yaml_and_json() {
        assert_eq!(
            found(
                "# é\nspec:\n  list:\n  - a: 1\n  - a: 2 # two\n",
                "/spec/list/1/a"
            ),
            "a: 2"
        );
        assert_eq!(
            found(r#"{"a/b": {"c": [1]}, "d": "e"}"#, "/d"),
            r#""d": "e""#
        );
        assert_eq!(found(r#"{"a/b": {"c": [1]}}"#, "/a~1b/c/0"), "1");
    }

    #[test]
    fn a_missing_key_gives_its_parent() {
        assert_eq!(
            found("kind: Pod\nspec:\n  a: 1\nz: 1\n", "/spec/priority"),
            "spec"
        );
    }
}
