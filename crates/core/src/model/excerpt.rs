//! The line of a text that a message points at.

use std::ops::Range;

use super::{Origin, text_index::Position};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    /// The file.
    pub name: String,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// The line, or the part of a very long one around the mark.
    pub text: String,
    /// The bytes of `text` to mark.
    pub mark: Range<usize>,
}

impl Excerpt {
    pub fn new(name: &str, text: &str, span: Range<usize>) -> Self {
        Self::counted_from(|_| Position::default(), name, text, span)
    }

    fn counted_from(
        before: impl Fn(usize) -> Position,
        name: &str,
        text: &str,
        span: Range<usize>,
    ) -> Self {
        const CONTEXT_BYTES: usize = 120;
        let start = text.floor_char_boundary(span.start.min(text.trim_end().len()));
        let position = before(start).advanced(text, start);
        let from =
            text.floor_char_boundary(position.line_start.max(start.saturating_sub(CONTEXT_BYTES)));
        let farthest = text.floor_char_boundary(start + CONTEXT_BYTES);
        let to = text[start..farthest]
            .find(['\r', '\n'])
            .map_or(farthest, |at| start + at);
        Self {
            name: name.to_owned(),
            line: position.line + 1,
            column: position.column + 1,
            text: text[from..to].to_owned(),
            mark: start - from..text.floor_char_boundary(span.end.clamp(start, to)) - from,
        }
    }
}

impl Origin {
    /// `None` where the source's text is not kept.
    pub fn excerpt(&self) -> Option<Excerpt> {
        let (source, text) = (&self.source, self.source.text.as_ref()?);
        let before = |offset| source.index.position_before(text, offset);
        Some(Excerpt::counted_from(
            before,
            &source.name,
            text,
            self.span()?,
        ))
    }
}
