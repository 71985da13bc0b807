//! Finds the kubelet's own line inside a journal's or syslog's prefix, and inside another program's
//! quotes.

use std::{borrow::Cow, sync::LazyLock};

use regex::bytes::Regex;
use winddown_core::model::Text;

use super::{clock::Stamp, fields::Fields, messages::MESSAGES, pattern};

/// k0s quotes the kubelet, a journal's JSON quotes k0s, and a log shipper may quote that.
const MOST_QUOTINGS: usize = 4;

static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r#""({})\\*""#,
        MESSAGES.map(regex::escape).join("|")
    ))
});

pub struct Line {
    pub stamp: Stamp,
    pub host: Text,
    pub message: String,
    /// `None` if a JSON line is cut.
    pub fields: Option<Fields>,
}

/// Whether a Kubernetes program wrote it, whatever it says.
pub fn is_of_kubernetes(line: &[u8]) -> bool {
    static CALLER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?-u)\.go:\d+(\] |\\*")"#));
    CALLER.is_match(line)
}

/// The line as text, without the colours that grep or journalctl may have added.
pub fn with_known_message(line: &[u8]) -> Option<String> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\x1b\[[0-9;]*[mK]"));
    let plain = if memchr::memchr(0x1b, line).is_some() {
        COLOUR.replace_all(line, b"")
    } else {
        line.into()
    };
    MESSAGE
        .is_match(&plain)
        .then(|| String::from_utf8_lossy(&plain).trim_end().to_owned())
}

/// `None` if the message stands only as a value in some other line.
pub fn read(text: &str) -> Option<Line> {
    let (mut inner, mut outer) = (Cow::Borrowed(text), String::new());
    for _ in 0..=MOST_QUOTINGS {
        let found = MESSAGE.captures(inner.as_bytes())?;
        let (whole, message) = (found.get(0)?.range(), found.get(1)?.range());
        let (before, after) = (&inner[..whole.start], &inner[whole.end..]);
        if before.ends_with('\\') {
            let opening =
                (before.match_indices('"').rev()).find(|(at, _)| !is_escaped(before, *at));
            let start = opening.map_or(0, |(at, _)| at + 1);
            let (unquoted, length) = super::fields::unquote(&inner[start..]);
            outer.extend([
                &inner[..start],
                " ",
                &inner[start + length.unwrap_or(inner.len() - start)..],
                "\n",
            ]);
            inner = unquoted.into();
            continue;
        }
        let message = inner[message].to_owned();
        if before
            .trim_end()
            .strip_suffix(':')
            .is_some_and(|key| key.trim_end().ends_with("\"msg\""))
        {
            let (prefix, object) = inner.split_at(before.find('{')?);
            let fields = Fields::of_json(object);
            outer += prefix;
            let stamp = fields
                .as_ref()
                .and_then(|it| Stamp::of_json(it.get("ts").or(it.get("talos-time"))?));
            return Some(Line {
                stamp: stamp.unwrap_or_else(|| Stamp::of(&outer, "")),
                host: host(&outer),
                message,
                fields,
            });
        }
        let stamp = Stamp::of(&(outer.clone() + before), before);
        let fields = Some(Fields::of_text(after));
        return (!before.ends_with(['=', ':'])).then(|| Line {
            stamp,
            host: host(&(outer + before)),
            message,
            fields,
        });
    }
    None
}

fn is_escaped(text: &str, at: usize) -> bool {
    text[..at]
        .bytes()
        .rev()
        .take_while(|byte| *byte == b'\\')
        .count()
        % 2
        == 1
}

fn host(prefix: &str) -> Text {
    static FORMS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            // journalctl -o json
            r#"(?-u)"_HOSTNAME"\s*:\s*"([\w.-]+)""#,
            // RFC 5424
            r"(?-u)^<\d+>1 \S+ (\w[\w.-]*) ",
            // journalctl and syslog
            r"(?-u)\s(\w[\w.-]*) [A-Za-z][\w.@/-]*(?:\[\d+\])?: ",
            // talosctl logs
            r"(?-u)^(\w[\w.-]*): (?:$|[IWE]\d{4} )",
        ]
        .map(pattern)
    });
    let found = FORMS
        .iter()
        .find_map(|form| form.captures(prefix.as_bytes())?.get(1));
    found
        .map(|host| prefix[host.range()].into())
        .unwrap_or_default()
}
