//! Where each node of a YAML or JSON document stands in its text.

use std::ops::Range;

use granit_parser::{Event, Parser, Span, StructureStyle};

pub struct Node {
    /// For a collection, only its start is of use.
    pub span: Range<usize>,
    pub shape: Shape,
}

pub enum Shape {
    Scalar(String),
    Map { flow: bool, entries: Vec<Entry> },
    List(Vec<Node>),
    Alias,
}

pub struct Entry {
    pub key: Node,
    pub value: Node,
}

impl Entry {
    pub fn name(&self) -> &str {
        if let Shape::Scalar(name) = &self.key.shape {
            name
        } else {
            ""
        }
    }
}

impl Node {
    /// The document at `range`, with spans in the whole text. The loader has bounded its depth.
    pub fn parse(text: &str, range: Range<usize>) -> Option<Self> {
        let options = granit_parser::options! { emit_comments: false };
        let mut events = Parser::new_from_str_with_options(text.get(range.clone())?, options)
            .map_while(Result::ok)
            .filter(|(event, _)| {
                !matches!(
                    event,
                    Event::StreamStart { .. } | Event::DocumentStart { .. }
                )
            });
        Self::next(&mut events, range.start)
    }

    /// `None` at the end of the enclosing collection.
    fn next<'a>(
        events: &mut impl Iterator<Item = (Event<'a>, Span)>,
        offset: usize,
    ) -> Option<Self> {
        let (event, span) = events.next()?;
        let shape = match event {
            Event::Scalar { value, .. } => Shape::Scalar(value.into_owned()),
            Event::Alias { .. } => Shape::Alias,
            Event::SequenceStart { .. } => {
                Shape::List(std::iter::from_fn(|| Self::next(events, offset)).collect())
            }
            Event::MappingStart { style, .. } => {
                let entry = || {
                    Some(Entry {
                        key: Self::next(events, offset)?,
                        value: Self::next(events, offset)?,
                    })
                };
                Shape::Map {
                    flow: style == StructureStyle::Flow,
                    entries: std::iter::from_fn(entry).collect(),
                }
            }
            _ => return None,
        };
        let bytes = span.byte_range()?;
        Some(Self {
            span: offset + bytes.start..offset + bytes.end,
            shape,
        })
    }

    /// Of two entries with one key, the later counts.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        let Shape::Map { entries, .. } = &self.shape else {
            return None;
        };
        entries.iter().rev().find(|entry| entry.name() == name)
    }

    pub fn child(&self, step: &str) -> Option<&Self> {
        match &self.shape {
            Shape::List(items) => items.get(step.parse::<usize>().ok()?),
            _ => self.entry(step).map(|entry| &entry.value),
        }
    }
}
