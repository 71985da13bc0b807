//! Makes one change in a document's text, and keeps every other byte.

use std::{ops::Range, sync::Arc};

use serde_json::{Value, json};
use winddown_core::{model::Source, rules::Change};

use crate::{
    revise::change_value,
    tree::{Entry, Node, Shape},
};

/// The text with the change made in the document at `range`. `None` if that cannot be done safely:
/// the result must read as the old document with this one change, which an edit below a shared
/// anchor does not.
pub fn splice(
    text: &str,
    range: Range<usize>,
    steps: &[String],
    change: &Change,
) -> Option<String> {
    let mut expected = read(text.get(range.clone())?)?;
    let before = expected.clone();
    change_value(&mut expected, steps, change)?;
    if expected == before {
        return Some(text.to_owned());
    }
    let tail = text.len() - range.end;
    let written = steps.iter().try_fold(&before, |value, step| {
        value
            .get(step)
            .or_else(|| value.get(step.parse::<usize>().ok()?))
    });
    // The value in force may come from elsewhere, and the variable would be lost.
    if written
        .and_then(Value::as_str)
        .is_some_and(|it| it.contains("${"))
    {
        return None;
    }
    if let (Change::Set(Value::Object(entries)), Some(Value::Object(_))) = (change, written) {
        return entries
            .iter()
            .try_fold(text.to_owned(), |text, (key, value)| {
                let steps = [steps, std::slice::from_ref(key)].concat();
                splice(
                    &text,
                    range.start..text.len() - tail,
                    &steps,
                    &Change::Set(value.clone()),
                )
            });
    }
    let (span, new) = replacement(text, &Node::parse(text, range.clone())?, steps, change)?;
    let edited = [text.get(..span.start)?, &new, text.get(span.end..)?].concat();
    (read(edited.get(range.start..edited.len() - tail)?)? == expected).then_some(edited)
}

pub fn read(document: &str) -> Option<Value> {
    let source = Source {
        text: Some(document.to_owned()),
        ..Source::default()
    };
    winddown_input::parse_value(&Arc::new(source))
        .ok()
        .map(|(value, _)| value)
}

type Replacement = (Range<usize>, String);

fn replacement(text: &str, root: &Node, steps: &[String], change: &Change) -> Option<Replacement> {
    let (mut parent, mut steps) = (root, steps);
    while let [step, rest @ ..] = steps
        && let Some(child) = parent
            .child(step)
            .filter(|it| !rest.is_empty() && !matches!(it.shape, Shape::Scalar(_)))
    {
        (parent, steps) = (child, rest);
    }
    let (Shape::Map { flow, entries }, [key, below @ ..]) = (&parent.shape, steps) else {
        return None;
    };
    let is_json = *flow
        && text[root.span.start..]
            .trim_start_matches(|c: char| c == '{' || c.is_whitespace())
            .starts_with('"');
    let layout = Layout { text, is_json };
    let value = match change {
        Change::Rename(name) => {
            let span = &parent.entry(key).filter(|_| below.is_empty())?.key.span;
            return Some((span.clone(), layout.quoted_like(span, name)));
        }
        Change::Set(value) => below
            .iter()
            .rev()
            .fold(value.clone(), |value, step| json!({step: value})),
    };
    match parent.entry(key) {
        Some(entry) => layout.replace(entry, &value),
        None if *flow => layout.insert_in_flow(parent, entries, key, &value),
        None => layout.insert_in_block(entries, key, &value),
    }
}

struct Layout<'a> {
    text: &'a str,
    is_json: bool,
}

impl Layout<'_> {
    fn replace(&self, Entry { key, value: old }: &Entry, value: &Value) -> Option<Replacement> {
        match (&old.shape, value) {
            (Shape::Map { .. } | Shape::List(_), _) => None,
            (Shape::Scalar(_), _) if old.span.is_empty() => {
                let after_colon = key.span.end + self.text[key.span.end..].find(':')? + 1;
                Some((after_colon..after_colon, format!(" {}", self.inline(value))))
            }
            (_, Value::String(string)) => {
                Some((old.span.clone(), self.quoted_like(&old.span, string)))
            }
            _ => Some((old.span.clone(), self.inline(value))),
        }
    }

    /// After the line of the most similar key, so that `priority` follows `priorityClassName`.
    fn insert_in_block(&self, entries: &[Entry], key: &str, value: &Value) -> Option<Replacement> {
        let first = entries.first()?.key.span.start;
        let indent = " ".repeat(self.text[self.line_start(first)..first].chars().count());
        let separator = format!("{}{indent}", self.line_break(first));
        let lines = self.block_lines(key, value).join(&separator);
        let is_one_line = |entry: &&Entry| {
            let Range { start, end } = entry.value.span;
            matches!(entry.value.shape, Shape::Scalar(_))
                && start < end
                && self.line_start(end) <= entry.key.span.start
        };
        match entries
            .iter()
            .filter(is_one_line)
            .max_by_key(|entry| likeness(entry.name(), key))
        {
            Some(Entry {
                value: Node { span, .. },
                ..
            }) => {
                let end = self.text[span.end..]
                    .find(['\r', '\n'])
                    .map_or(self.text.len(), |at| span.end + at);
                Some((end..end, separator + &lines))
            }
            None => Some((first..first, lines + &separator)),
        }
    }

    /// Before an entry, so that no other line needs a comma.
    fn insert_in_flow(
        &self,
        map: &Node,
        entries: &[Entry],
        key: &str,
        value: &Value,
    ) -> Option<Replacement> {
        let written = format!("{}: {}", self.string(key), self.inline(value));
        let Some(next) = entries
            .iter()
            .max_by_key(|entry| likeness(entry.name(), key))
        else {
            let inside = map.span.start + self.text[map.span.start..].find('{')? + 1;
            return Some((inside..inside, written));
        };
        let at = next.key.span.start;
        let lead = &self.text[self.line_start(at)..at];
        let space = if lead.trim().is_empty() {
            format!("{}{lead}", self.line_break(at))
        } else {
            " ".to_owned()
        };
        Some((at..at, format!("{written},{space}")))
    }

    fn block_lines(&self, key: &str, value: &Value) -> Vec<String> {
        let Some(map) = value.as_object().filter(|map| !map.is_empty()) else {
            return vec![format!("{}: {}", self.string(key), self.inline(value))];
        };
        let inner = map
            .iter()
            .flat_map(|(key, value)| self.block_lines(key, value))
            .map(|line| format!("  {line}"));
        [format!("{}:", self.string(key))]
            .into_iter()
            .chain(inner)
            .collect()
    }

    fn inline(&self, value: &Value) -> String {
        value
            .as_str()
            .map_or_else(|| value.to_string(), |string| self.string(string))
    }

    fn string(&self, string: &str) -> String {
        let is_simple = string
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-./%".contains(c));
        let is_plain =
            is_simple && read(&format!("key: {string}")).is_some_and(|it| it["key"] == string);
        if is_plain && !self.is_json {
            string.to_owned()
        } else {
            json!(string).to_string()
        }
    }

    fn quoted_like(&self, old: &Range<usize>, string: &str) -> String {
        match self.text[old.clone()].chars().next() {
            Some('"') => json!(string).to_string(),
            Some('\'') => format!("'{}'", string.replace('\'', "''")),
            _ => self.string(string),
        }
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |at| at + 1)
    }

    /// That of the line at `at`, or for a last line without one that of the line before.
    fn line_break(&self, at: usize) -> &'static str {
        let end = self.text[at..]
            .find('\n')
            .map(|end| at + end)
            .or(self.text[..at].rfind('\n'));
        if end.is_some_and(|end| self.text[..end].ends_with('\r')) {
            "\r\n"
        } else {
            "\n"
        }
    }
}

/// The length of the common start. A letter or two is chance.
fn likeness(a: &str, b: &str) -> usize {
    Some(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count())
        .filter(|length| *length > 3)
        .unwrap_or(0)
}
