//! Where an object or a setting was read.

use std::{fmt, ops::Range, path::PathBuf, sync::Arc};

use granit_parser::{Event, Parser, Span};

use super::{Text, format_text};

/// A file, standard input, a built-in example or an endpoint.
#[derive(Default, PartialEq, Eq)]
pub struct Source {
    /// As messages show it.
    pub name: String,
    /// Set for a file on disk.
    pub path: Option<PathBuf>,
    /// The decoded text, without a byte order mark. Large dumps and live replies are not kept.
    pub text: Option<String>,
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
        let found = self.span_in(self.source.text.as_ref()?.get(self.range.clone())?);
        Some(self.range.start + found.start..self.range.start + found.end)
    }

    /// As [`Self::span`], within `object`, which is the text of `range`.
    pub fn span_in(&self, object: &str) -> Range<usize> {
        let options = granit_parser::options! { emit_comments: false };
        let mut events = Parser::new_from_str_with_options(object, options)
            .map_while(Result::ok)
            .filter(|(event, _)| {
                !matches!(
                    event,
                    Event::StreamStart { .. } | Event::DocumentStart { .. }
                )
            });
        let Some((mut node, span)) = events.next() else {
            return 0..0;
        };
        let mut found = bytes(&span);
        for step in self.steps() {
            let Some((value, span)) = descend(&node, &step, &mut events) else {
                break;
            };
            (node, found) = (value, span);
        }
        let line_end = object[found.start..]
            .find(['\r', '\n'])
            .map_or(object.len(), |end| found.start + end);
        found.start..if found.is_empty() {
            line_end
        } else {
            found.end.min(line_end)
        }
    }

    /// Counted from 1.
    pub fn line(&self) -> Option<usize> {
        Some(
            self.source.text.as_ref()?[..self.span()?.start]
                .matches('\n')
                .count()
                + 1,
        )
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

fn bytes(span: &Span) -> Range<usize> {
    span.byte_range().unwrap_or_default()
}

/// Moves from the start of a collection to the start of one of its values.
fn descend<'a>(
    parent: &Event,
    step: &str,
    events: &mut impl Iterator<Item = (Event<'a>, Span)>,
) -> Option<(Event<'a>, Range<usize>)> {
    match parent {
        Event::SequenceStart { .. } => {
            for _ in 0..step.parse::<usize>().ok()? {
                skip(&events.next()?.0, events)?;
            }
            events.next().map(|(event, span)| (event, bytes(&span)))
        }
        Event::MappingStart { .. } => loop {
            let (key, key_span) = events.next()?;
            skip(&key, events)?;
            let (value, value_span) = events.next()?;
            if matches!(&key, Event::Scalar { value, .. } if value == step) {
                let last = if matches!(value, Event::Scalar { .. }) {
                    value_span
                } else {
                    key_span
                };
                return Some((
                    value,
                    bytes(&key_span).start..bytes(&last).end.max(bytes(&key_span).end),
                ));
            }
            skip(&value, events)?;
        },
        _ => None,
    }
}

/// Consumes the rest of the node that `first` starts. `None` if `first` ends the enclosing
/// collection.
fn skip<'a>(first: &Event, events: &mut impl Iterator<Item = (Event<'a>, Span)>) -> Option<()> {
    let change = |event: &Event| match event {
        Event::MappingStart { .. } | Event::SequenceStart { .. } => 1,
        Event::MappingEnd { .. } | Event::SequenceEnd { .. } => -1,
        _ => 0,
    };
    let mut depth: i32 = change(first);
    while depth > 0 {
        depth += change(&events.next()?.0);
    }
    (depth == 0).then_some(())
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
