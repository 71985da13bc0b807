//! A short cut through the YAML of a large dump, which the full parser takes ten times as long to
//! read as JSON.
//!
//! kubectl writes one plain entry to a line, and those are copied into JSON. Any other entry is
//! left to the full parser, and so is the whole object when its layout is in doubt: nothing here
//! reports a fault.

use serde_json::Value;

use super::yaml::parse_text;
use crate::limits;

/// What YAML reads as something other than a string, in any case of letters.
const KEYWORDS: [&str; 14] = [
    "true", "false", "null", "y", "n", "yes", "no", "on", "off", "inf", "infinity", "nan", ".inf",
    ".nan",
];

/// The same value as JSON.
pub fn to_json(yaml: &str) -> Option<String> {
    let mut copy = Transcript {
        yaml,
        line: Line::at(yaml, 0),
        json: String::with_capacity(yaml.len()),
        depth: 0,
    };
    copy.block()?;
    copy.line.is_none().then_some(copy.json)
}

/// What is still unread of a line that is not blank.
#[derive(Clone, Copy)]
struct Line<'a> {
    start: usize,
    column: usize,
    text: &'a str,
    next: usize,
}

impl<'a> Line<'a> {
    fn at(yaml: &'a str, mut start: usize) -> Option<Self> {
        while start < yaml.len() {
            let end = memchr::memchr(b'\n', &yaml.as_bytes()[start..])
                .map_or(yaml.len(), |at| start + at);
            let whole = yaml[start..end]
                .strip_suffix('\r')
                .unwrap_or(&yaml[start..end]);
            if let Some(column) = whole.bytes().position(|byte| byte != b' ') {
                return Some(Self {
                    start,
                    column,
                    text: &whole[column..],
                    next: end + 1,
                });
            }
            start = end + 1;
        }
        None
    }

    fn is_item(&self) -> bool {
        self.text.starts_with("- ")
    }
}

struct Transcript<'a> {
    yaml: &'a str,
    line: Option<Line<'a>>,
    json: String,
    depth: usize,
}

impl<'a> Transcript<'a> {
    /// The map or list that begins here.
    fn block(&mut self) -> Option<()> {
        let (column, is_list) = self.line.map(|first| (first.column, first.is_item()))?;
        self.depth = Some(self.depth + 1).filter(|depth| *depth < limits::YAML_DEPTH / 2)?;
        self.json.push(if is_list { '[' } else { '{' });
        while let Some(line) = self
            .line
            .filter(|line| line.column == column && line.is_item() == is_list)
        {
            if is_list {
                self.item(line)
            } else {
                self.entry(line)
            }?;
            self.json.push(',');
        }
        self.json.pop();
        self.json.push(if is_list { ']' } else { '}' });
        self.depth -= 1;
        Some(())
    }

    fn item(&mut self, line: Line<'a>) -> Option<()> {
        let text = &line.text[2..];
        if split_entry(text).is_some() {
            self.line = Some(Line {
                column: line.column + 2,
                text,
                ..line
            });
            return self.block();
        }
        self.scalar(line, text)
            .or_else(|| self.by_full_parser(line))
    }

    fn entry(&mut self, line: Line<'a>) -> Option<()> {
        let Some((key, value)) = split_entry(line.text) else {
            return self.by_full_parser(line);
        };
        let before = self.json.len();
        self.string(key);
        self.json.push(':');
        let holds =
            |next: &Line| next.column > line.column || next.column == line.column && next.is_item();
        let below = value
            .is_empty()
            .then(|| Line::at(self.yaml, line.next))
            .flatten()
            .filter(holds);
        if below.is_some_and(|next| next.is_item() || split_entry(next.text).is_some()) {
            self.line = below;
            return self.block();
        }
        self.scalar(line, value).or_else(|| {
            self.json.truncate(before);
            self.by_full_parser(line)
        })
    }

    /// Copies a value that ends with its line and needs no second look.
    fn scalar(&mut self, line: Line, text: &str) -> Option<()> {
        let next = Line::at(self.yaml, line.next);
        if next.is_some_and(|next| next.column > line.column) {
            return None;
        }
        let digits = text.strip_prefix('-').unwrap_or(text);
        let is_integer = (1..=18).contains(&digits.len())
            && !digits.starts_with('0')
            && digits.bytes().all(|it| it.is_ascii_digit());
        let quoted = text
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        let is_quoted = quoted.is_some_and(|inner| {
            inner
                .bytes()
                .all(|it| is_printable(it) && !needs_escape(it))
        });
        if is_integer || is_quoted || matches!(text, "0" | "true" | "false" | "null" | "{}" | "[]")
        {
            self.json.push_str(text);
        } else if is_plain_string(text) {
            self.string(text);
        } else {
            return None;
        }
        self.line = next;
        Some(())
    }

    fn string(&mut self, text: &str) {
        match text.bytes().any(needs_escape) {
            true => self.json.push_str(&Value::from(text).to_string()),
            false => self.json.extend(["\"", text, "\""]),
        }
    }

    /// One entry or item, with all that is indented below it.
    fn by_full_parser(&mut self, line: Line) -> Option<()> {
        let mut later = std::iter::successors(Line::at(self.yaml, line.next), |it| {
            Line::at(self.yaml, it.next)
        });
        self.line = later.find(|next| next.column <= line.column);
        let text = &self.yaml
            [line.start + line.column..self.line.map_or(self.yaml.len(), |next| next.start)];
        // Merges, aliases and tabs reach beyond one entry, and so can whatever does not start with
        // a key or a dash.
        let is_apart =
            text.starts_with(|first: char| first.is_ascii_alphanumeric() || "\"'".contains(first));
        let has_lone_return = text.split("\r\n").any(|part| part.contains('\r'));
        if !(is_apart || line.is_item())
            || text.contains('&') && text.contains('*')
            || has_lone_return
        {
            return None;
        }
        let value = parse_text(&[&" ".repeat(line.column), text].concat()).ok()?;
        let entries = if line.is_item() {
            value.as_array()?.len()
        } else {
            value.as_object()?.len()
        };
        let json = Some(value.to_string()).filter(|_| entries == 1)?;
        self.json.push_str(&json[1..json.len() - 1]);
        Some(())
    }
}

/// A plain key, and what follows it on its line.
fn split_entry(text: &str) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    let colon = (0..bytes.len())
        .find(|&at| bytes[at] == b':' && bytes.get(at + 1).is_none_or(|next| *next == b' '))?;
    // YAML allows no longer key.
    (colon < 1000 && is_plain_string(&text[..colon]))
        .then(|| (&text[..colon], text.get(colon + 2..).unwrap_or("")))
}

fn is_printable(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte)
}

fn needs_escape(byte: u8) -> bool {
    matches!(byte, b'"' | b'\\')
}

/// Whether YAML surely reads this unquoted text as itself.
fn is_plain_string(text: &str) -> bool {
    let bytes = text.as_bytes();
    let begins_well = match bytes {
        [b'-', b'-', second, ..] => second.is_ascii_alphanumeric(),
        [b'.', b'.', ..] | [] => false,
        [first, ..] => first.is_ascii_alphanumeric() || b"/._".contains(first),
    };
    let has_no_spaces = || bytes.iter().all(u8::is_ascii_graphic);
    let has_harmless_spaces =
        || bytes.iter().all(|it| is_printable(*it)) && !text.contains(": ") && !text.contains(" #");
    begins_well
        && !text.ends_with([':', ' '])
        && (has_no_spaces() || has_harmless_spaces())
        && !KEYWORDS
            .iter()
            .any(|keyword| keyword.eq_ignore_ascii_case(text))
        && (bytes[0].is_ascii_alphabetic() || !may_be_number(bytes))
}

fn may_be_number(text: &[u8]) -> bool {
    let count = |wanted: u8| text.iter().filter(|byte| **byte == wanted).count();
    let is_decimal = text
        .iter()
        .all(|byte| byte.is_ascii_digit() || b"_.+-eE".contains(byte));
    let has_radix = matches!(text, [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..])
        && !text.contains(&b'-');
    has_radix || is_decimal && text != b"." && count(b'.') <= 1 && count(b'-') <= 1
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn what_kubectl_writes_takes_the_short_cut() {
        let yaml = "- kind: Pod\n  metadata:\n    annotations:\n      applied: |\n        {\"a\": 1}\n\n      \"80\": 'it''s'\n    \
            fieldsV1:\n      k:{\"name\":\"a\"}:\n        .: {}\n  spec:\n    args:\n    - --port=80\n    - \"1\"\n    - a long\n      \
            line\n    ports:\n    - port: 80\n      ip: 10.0.0.1\n    share: 0.5\n    time: null\n";
        for yaml in [yaml, &yaml.replace('\n', "\r\n")] {
            assert_eq!(
                to_json(yaml).unwrap().parse::<Value>().unwrap(),
                parse_text(yaml).unwrap()
            );
        }
    }

    fn line() -> impl Strategy<Value = String> {
        let start = "( {2}){0,2}(- )?";
        let key = "(([a-c]|on|1|\"k\"|<<|f:x):)?";
        let value = "| (text|a b|a: b|a #b|12|012|-3|1.5|1e3|0x1f|1.2.3|No|~|null|\"q\"|\"\\\\n\"|'q'|\\||>-|\\[1\\]|\\{\\}|&x|\\*x|--a|-)";
        (start, key, value).prop_map(|(start, key, value)| match key.as_str() {
            "" => format!("{start}{}\n", value.trim_start()),
            _ => format!("{start}{key}{value}\n"),
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_short_cut_agrees_with_the_full_parser(lines in proptest::collection::vec(line(), 1..5)) {
            let yaml = lines.concat();
            if let Some(json) = to_json(&yaml) {
                prop_assert_eq!(json.parse::<Value>().ok(), parse_text(&yaml).ok());
            }
        }
    }
}
