//! The line of a text that a message points at.

use std::ops::Range;

use super::Origin;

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
        const CONTEXT_BYTES: usize = 120;
        let start = text.floor_char_boundary(span.start.min(text.trim_end().len()));
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..]
            .find(['\r', '\n'])
            .map_or(text.len(), |at| start + at);
        let from = text.floor_char_boundary(line_start.max(start.saturating_sub(CONTEXT_BYTES)));
        let to = text.floor_char_boundary(line_end.min(start + CONTEXT_BYTES));
        Self {
            name: name.to_owned(),
            line: text[..line_start].matches('\n').count() + 1,
            column: text[line_start..start].chars().count() + 1,
            text: text[from..to].to_owned(),
            mark: start - from..text.floor_char_boundary(span.end.clamp(start, to)) - from,
        }
    }
}

impl Origin {
    /// `None` where the source's text is not kept.
    pub fn excerpt(&self) -> Option<Excerpt> {
        Some(Excerpt::new(
            &self.source.name,
            self.source.text.as_ref()?,
            self.span()?,
        ))
    }
}
