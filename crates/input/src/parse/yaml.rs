//! YAML as Kubernetes reads it. A text is cut at its `---` lines as kubectl cuts it, and a dump's
//! list at its items.

use std::ops::Range;

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, UserMessageFormatter};

use super::{Input, Piece, Top, TypeName, dump};
use crate::{InputError, limits};

/// Below this size a list is parsed whole, which lets its items share anchors.
const CUT_LISTS_FROM_BYTES: usize = 1 << 20;

/// What often makes a pasted text invalid.
const HINTS: [(&str, &str); 3] = [
    (
        "\u{a0}",
        "; the file has no-break spaces, as text copied from a web page does",
    ),
    ("```", "; remove the Markdown fence"),
    ("{{", "; if this is a template, render it first"),
];

pub(super) fn split(input: Input) -> Vec<Top> {
    let text = input.text;
    let is_marker = |at: &usize| {
        text[..*at].ends_with(['\n', '\r'])
            && text[at + 3..]
                .chars()
                .next()
                .is_none_or(char::is_whitespace)
    };
    let markers = memchr::memmem::find_iter(text.as_bytes(), "---").filter(is_marker);
    let starts: Vec<usize> = std::iter::once(0)
        .chain(markers)
        .chain([text.len()])
        .collect();
    let documents = starts
        .windows(2)
        .map(|pair| pair[0]..pair[1])
        .filter(|range| has_content(&text[range.clone()]));
    documents
        .map(|range| cut_list(input, range.clone()).unwrap_or(Top::Single(Piece::Yaml(range))))
        .collect()
}

pub(super) const DEFINITION: &str = "CustomResourceDefinition";

/// These are most of the bytes of many a repository, and nothing in them is read.
pub(super) fn is_definition(document: &str) -> bool {
    let mut kinds = memchr::memmem::find_iter(document.as_bytes(), "\nkind: ");
    kinds
        .next()
        .is_some_and(|at| document[at + 7..].lines().next() == Some(DEFINITION))
        && kinds.next().is_none()
}

fn has_content(document: &str) -> bool {
    let mut lines = document
        .split(['\n', '\r'])
        .map(|line| line.strip_prefix("---").unwrap_or(line).trim());
    lines.any(|line| !line.is_empty() && !line.starts_with(['#', '%']))
}

/// Cuts the block sequence under a top-level `items:`, so that a large dump is never held as one
/// tree.
fn cut_list(input: Input, range: Range<usize>) -> Option<Top> {
    if range.len() < CUT_LISTS_FROM_BYTES {
        return None;
    }
    let mut offset = range.start;
    let mut lines = input.text[range.clone()].split_inclusive('\n').map(|line| {
        offset += line.len();
        (offset - line.len(), line)
    });
    let (head_end, _) = lines.find(|(_, line)| line.trim_end() == "items:")?;
    let (mut starts, mut dash_column, mut end) = (Vec::new(), None, range.end);
    for (start, line) in lines {
        let content = line.trim_ascii_start();
        let column = line.len() - content.len();
        if content.is_empty()
            || content.starts_with('#')
            || column > *dash_column.get_or_insert(column)
        {
            continue;
        }
        if !content.starts_with('-') {
            end = start;
            break;
        }
        starts.push(start);
    }
    starts.first()?;
    starts.push(end);
    let [before, after] =
        [range.start..head_end, end..range.end].map(|part| parse(input, part).ok());
    let mut head = before
        .filter(Value::is_object)
        .unwrap_or_else(|| serde_json::json!({}));
    json_patch::merge(
        &mut head,
        &Some(after?)
            .filter(Value::is_object)
            .unwrap_or_else(|| serde_json::json!({})),
    );
    let type_name = TypeName::of(&head);
    let items = starts
        .windows(2)
        .map(|pair| Piece::YamlItem(pair[0]..pair[1]))
        .collect();
    type_name
        .is_list()
        .then_some(Top::List { type_name, items })
}

/// The object as JSON, if it is part of a dump that is large enough for the short cut to pay.
pub(super) fn as_json(input: Input, range: Range<usize>) -> Option<String> {
    let text = &input.text[range];
    let is_small_part =
        input.text.len() >= CUT_LISTS_FROM_BYTES && text.len() < CUT_LISTS_FROM_BYTES;
    is_small_part
        .then(|| dump::to_json(text.strip_prefix("---\n").unwrap_or(text)))
        .flatten()
}

pub(super) fn parse(input: Input, range: Range<usize>) -> Result<Value, InputError> {
    let text = &input.text[range.clone()];
    if text.len() > limits::YAML_OBJECT_BYTES {
        let cause = format!(
            "one YAML object is larger than the limit of {} MiB",
            limits::YAML_OBJECT_BYTES >> 20
        );
        return Err(input.error(range.start..range.start, cause));
    }
    parse_text(text).map_err(|fault| {
        let (line, column) = fault
            .location()
            .map_or((1, 1), |at| (at.line() as usize, at.column() as usize));
        let line_start: usize = text
            .split_inclusive('\n')
            .take(line.saturating_sub(1))
            .map(str::len)
            .sum();
        let before: usize = text[line_start..]
            .chars()
            .take(column.saturating_sub(1))
            .map(char::len_utf8)
            .sum();
        let at = range.start + line_start + before;
        let message = fault.render_with_formatter(&UserMessageFormatter);
        let cause = message.split(" at line ").next().unwrap_or_default();
        let hint = HINTS
            .iter()
            .find(|(sign, _)| text.contains(sign))
            .map_or("", |(_, hint)| hint);
        input.error(at..at + 1, format!("invalid YAML: {cause}{hint}"))
    })
}

pub fn parse_text(text: &str) -> Result<Value, Box<serde_saphyr::Error>> {
    let values = text.len() + limits::ALIAS_EXPANSION;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: 2 * values,
            max_nodes: values,
            max_depth: limits::YAML_DEPTH,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: limits::ALIAS_EXPANSION },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(Box::new)
}
