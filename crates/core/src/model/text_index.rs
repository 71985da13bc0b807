//! Finds values and lines in a text, without reading all of it again for each.

use std::{
    ops::Range,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use granit_parser::{Event, Parser};
use rustc_hash::FxHashMap;

use super::Text;

const BLOCK_BYTES: usize = 4096;

/// Filled on demand.
#[derive(Default)]
pub struct TextIndex {
    /// Of the documents that are longer than a block, by their range.
    outlines: Mutex<FxHashMap<Range<usize>, Arc<Outline>>>,
    /// At the start of each block.
    positions: OnceLock<Vec<Position>>,
}

/// It holds nothing that its text does not.
impl PartialEq for TextIndex {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for TextIndex {}

/// Lines and columns are counted from 0.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub line: usize,
    pub column: usize,
    pub line_start: usize,
    offset: usize,
}

impl Position {
    pub fn advanced(self, text: &str, offset: usize) -> Self {
        let passed = &text[self.offset..offset];
        let (column, line_start) = passed
            .rfind('\n')
            .map_or((self.column, self.line_start), |at| {
                (0, self.offset + at + 1)
            });
        Self {
            line: self.line + passed.matches('\n').count(),
            column: column + text[line_start.max(self.offset)..offset].chars().count(),
            line_start,
            offset,
        }
    }
}

impl TextIndex {
    pub(super) fn outline(&self, range: &Range<usize>, document: &str) -> Arc<Outline> {
        let read = || Arc::new(Outline::of(document));
        if document.len() <= BLOCK_BYTES {
            return read();
        }
        let mut known = self.outlines.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(range.clone()).or_insert_with(read).clone()
    }

    /// A position shortly before this offset.
    pub(super) fn position_before(&self, text: &str, offset: usize) -> Position {
        let positions = self.positions.get_or_init(|| {
            let starts = (0..=text.len())
                .step_by(BLOCK_BYTES)
                .map(|at| text.floor_char_boundary(at));
            let advance = |last: &mut Position, start| {
                *last = last.advanced(text, start);
                Some(*last)
            };
            starts.scan(Position::default(), advance).collect()
        });
        positions[offset / BLOCK_BYTES]
    }
}

/// Where each value of a YAML or JSON document is written.
#[derive(Default)]
pub(super) struct Outline {
    /// In a map: the key, with its value if that is a scalar.
    span: Range<usize>,
    key: Text,
    is_list: bool,
    members: Vec<Outline>,
}

type Located<'a> = (Event<'a>, Range<usize>);

impl Outline {
    pub fn of(document: &str) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        let mut events = Parser::new_from_str_with_options(document, options)
            .map_while(Result::ok)
            .filter(|it| {
                !matches!(
                    it.0,
                    Event::StreamStart { .. } | Event::DocumentStart { .. }
                )
            })
            .map(|(event, span)| (event, span.byte_range().unwrap_or_default()));
        Self::read(&mut events).map(|it| it.0).unwrap_or_default()
    }

    /// The next value, with its text if it is a scalar. `None` at the end of a collection.
    fn read<'a>(events: &mut impl Iterator<Item = Located<'a>>) -> Option<(Self, Option<Text>)> {
        let (event, span) = events.next()?;
        let mut outline = Self {
            span,
            ..Self::default()
        };
        match event {
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => return None,
            Event::Scalar { value, .. } => return Some((outline, Some(Text::new(value)))),
            Event::SequenceStart { .. } => {
                outline.is_list = true;
                outline
                    .members
                    .extend(std::iter::from_fn(|| Some(Self::read(events)?.0)));
            }
            Event::MappingStart { .. } => {
                while let Some((key, name)) = Self::read(events)
                    && let Some((value, scalar)) = Self::read(events)
                {
                    let end = scalar.map_or(0, |_| value.span.end).max(key.span.end);
                    outline.members.push(Self {
                        span: key.span.start..end,
                        key: name.unwrap_or_default(),
                        ..value
                    });
                }
            }
            _ => {}
        }
        Some((outline, None))
    }

    /// Of the value at these steps, or of the nearest that encloses it. It ends with its first line.
    pub fn span(&self, steps: impl Iterator<Item = String>, document: &str) -> Range<usize> {
        let mut found = self;
        for step in steps {
            let member = match found.is_list {
                true => step
                    .parse()
                    .ok()
                    .and_then(|at: usize| found.members.get(at)),
                false => found.members.iter().find(|it| it.key == step),
            };
            let Some(member) = member else { break };
            found = member;
        }
        let Range { start, end } = found.span;
        let end = if start < end { end } else { document.len() };
        start
            ..document[start..end]
                .find(['\r', '\n'])
                .map_or(end, |at| start + at)
    }
}
