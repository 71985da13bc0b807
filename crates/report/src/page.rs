//! Styled text of a fixed width. Whatever comes from the input stays text: control characters are
//! escaped.

use std::{borrow::Cow, fmt::Write};

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

pub const WIDTH: usize = 80;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARY: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

#[derive(Default)]
pub struct Page(String);

impl Page {
    /// One line of styled parts, which the caller has made to fit.
    pub fn line<T: AsRef<str>>(&mut self, parts: impl IntoIterator<Item = (Style, T)>) {
        for (style, text) in parts {
            _ = write!(self.0, "{style}{}{style:#}", printable(text.as_ref()));
        }
        self.0.truncate(self.0.trim_end_matches(' ').len());
        self.0.push('\n');
    }

    /// Wraps `text` to the page. `lead` starts the first line, and the others are indented as far.
    pub fn paragraph(&mut self, (lead_style, lead): (Style, &str), style: Style, text: &str) {
        let indent = " ".repeat(display_width(lead));
        for (index, line) in wrap(text, WIDTH - indent.len().min(WIDTH / 2))
            .into_iter()
            .enumerate()
        {
            self.line([
                if index == 0 {
                    (lead_style, lead)
                } else {
                    (PLAIN, &*indent)
                },
                (style, &line),
            ]);
        }
    }

    pub fn text(&mut self, indent: usize, style: Style, text: &str) {
        self.paragraph((PLAIN, &" ".repeat(indent)), style, text);
    }

    /// An empty line, unless the page is empty or ends in one.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub fn heading(&mut self, text: &str) {
        self.gap();
        self.text(0, STRONG, text);
    }

    /// A heading with one item to a paragraph. Nothing if there is no item.
    pub fn list<T: AsRef<str>>(&mut self, heading: &str, items: impl IntoIterator<Item = T>) {
        for (index, item) in items.into_iter().enumerate() {
            if index == 0 {
                self.heading(heading);
            }
            self.paragraph((FAINT, "  - "), PLAIN, item.as_ref());
        }
    }

    /// Lines that are styled and escaped already.
    pub(crate) fn rendered(&mut self, lines: &str) {
        _ = writeln!(self.0, "{}", lines.trim_end());
    }

    pub fn into_string(self) -> String {
        self.0
    }
}

/// Breaks only at spaces, so that names and paths can be copied whole.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let options =
        textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&printable(text), options)
        .into_iter()
        .map(Cow::into_owned)
        .collect()
}

/// Escapes what a terminal would obey: control characters and changes of writing direction.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_obeyed =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_obeyed) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if is_obeyed(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Exactly `width` columns: padded, or with the middle left out.
pub fn fit(text: &str, width: usize) -> String {
    let text = printable(text);
    let mut kept: Vec<char> = text.chars().collect();
    if display_width(&text) > width {
        let tail = kept
            .len()
            .saturating_sub(width / 2)
            .max(width.div_ceil(2).saturating_sub(1).min(kept.len()));
        kept.splice(width.div_ceil(2).saturating_sub(1).min(tail)..tail, ['…']);
    }
    let mut fitted = String::from_iter(kept);
    while display_width(&fitted) > width {
        fitted.pop();
    }
    let padding = width - display_width(&fitted);
    fitted + &" ".repeat(padding)
}

/// `45s`, and from a quarter of an hour on `15m`, `2h5m` or `3d`.
pub fn seconds(seconds: i64) -> String {
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        ..900 => format!("{seconds}s"),
        900..7200 if seconds % 60 == 0 => format!("{minutes}m"),
        900..7200 => format!("{seconds}s"),
        7200..172_800 if minutes % 60 == 0 => format!("{hours}h"),
        7200..172_800 => format!("{hours}h{}m", minutes % 60),
        _ => format!("{}d", hours / 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_loses_its_middle() {
        assert_eq!(fit("kube-system/controller", 12), "kube-…roller");
        assert_eq!(fit("web", 5), "web  ");
        assert_eq!(display_width(&fit("名前名前名前名前", 7)), 7);
    }

    #[test]
    fn escape_sequences_in_a_name_are_shown_and_not_obeyed() {
        assert_eq!(printable("a\u{1b}[2J\n"), "a\\u{1b}[2J\\n");
    }
}
