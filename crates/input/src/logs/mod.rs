//! Reads kubelet logs and the node agent's records.
//!
//! A log is streamed. `line` finds a known message in whatever wraps it, `messages` says what it
//! means, and `clock` gives each line a time on one axis.

mod clock;
mod fields;
mod line;
mod messages;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    sync::{Arc, LazyLock},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use regex::bytes::Regex;
use winddown_core::{
    model::{Origin, Source},
    plan::observed::{Event, LogFile, RECORD_FORMAT_VERSION, ShutdownRecord},
    wording::count,
};

use crate::{InputError, limits};

/// Far above the longest line that a kubelet writes, which is a pod's status.
pub const LINE_BYTES: usize = 4 << 20;
/// Lines with a message that a replay reads.
pub const KNOWN_LINES: usize = 2_000_000;
/// A file of records. One with 110 pods takes some 40 KB.
pub const RECORD_BYTES: u64 = 64 << 20;
const SNIFFED_BYTES: u64 = 4096;

#[derive(Default)]
pub struct Logs {
    pub log_files: Vec<LogFile>,
    /// What could not be read.
    pub assumptions: Vec<String>,
}

impl Logs {
    /// A log or a record, `-` for standard input, or a folder of them.
    pub fn read_path(&mut self, path: &Path) -> Result<(), InputError> {
        if path == Path::new("-") {
            return self.read(
                Source {
                    name: "standard input".to_owned(),
                    ..Source::default()
                },
                io::stdin().lock(),
            );
        }
        let about = |fault| InputError::about(path.display(), fault);
        if !path.is_dir() {
            let source = Source {
                name: path.display().to_string(),
                path: Some(path.to_owned()),
                text: None,
                ..Source::default()
            };
            return self.read(source, File::open(path).map_err(about)?);
        }
        let files = crate::files::walk(path, usize::MAX).collect::<Result<Vec<_>, _>>()?;
        let (before, mut first_fault) = (self.log_files.len(), None);
        for fault in files
            .iter()
            .filter_map(|file| self.read_path(file.path()).err())
            .collect::<Vec<_>>()
        {
            self.assumptions.push(format!("Passed over {fault}."));
            first_fault.get_or_insert(fault);
        }
        if self.log_files.len() > before {
            return Ok(());
        }
        Err(first_fault.unwrap_or_else(|| {
            InputError::about(path.display(), "the folder holds no log and no record")
        }))
    }

    /// The content decides whether it is a log or records.
    pub fn read(&mut self, source: Source, bytes: impl Read) -> Result<(), InputError> {
        static RECORD: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(?s-u)\A\s*\{.*"kind"\s*:\s*"ShutdownRecord""#));
        let name = source.name.clone();
        let about = |fault| InputError::about(&name, fault);
        let mut text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        let mut head = Vec::new();
        (&mut text)
            .take(SNIFFED_BYTES)
            .read_to_end(&mut head)
            .map_err(about)?;
        if let Some(advice) = advice_for_binary(&head) {
            return Err(InputError::about(&name, advice));
        }
        let whole = head.as_slice().chain(text);
        let (events, records) = match RECORD.is_match(&head) {
            true => (Vec::new(), read_records(whole).map_err(about)?),
            false => (
                self.read_events(&name, BufReader::with_capacity(1 << 16, whole))?,
                Vec::new(),
            ),
        };
        let origin = Origin {
            source: Arc::new(source),
            ..Origin::default()
        };
        self.log_files.push(LogFile {
            origin,
            events,
            records,
        });
        Ok(())
    }

    fn read_events(
        &mut self,
        name: &str,
        mut text: impl BufRead,
    ) -> Result<Vec<Event>, InputError> {
        let (mut stamps, mut events, mut damaged) = (Vec::new(), Vec::new(), Vec::new());
        let (mut bytes, mut total, mut is_kubelet) = (Vec::new(), 0, false);
        for number in 1usize.. {
            let refuse = |cause: String| Err(InputError::about(format!("{name}:{number}"), cause));
            bytes.clear();
            let read = (&mut text)
                .take(LINE_BYTES as u64 + 1)
                .read_until(b'\n', &mut bytes);
            total += read.map_err(|fault| InputError::about(name, fault))? as u64;
            if bytes.is_empty() {
                break;
            } else if bytes.len() > LINE_BYTES {
                return refuse(format!(
                    "the line is longer than the limit of {} MiB",
                    LINE_BYTES >> 20
                ));
            } else if total > limits::FILE_BYTES || events.len() > KNOWN_LINES {
                let size = limits::FILE_BYTES >> 30;
                return refuse(format!(
                    "the log is past the limit of {size} GiB or {KNOWN_LINES} lines about stopping pods; narrow it, \
                     as with journalctl --since"
                ));
            }
            is_kubelet = is_kubelet || line::is_of_kubernetes(&bytes);
            let Some(text) = line::with_known_message(&bytes) else {
                continue;
            };
            let Some(line) = line::read(&text) else {
                continue;
            };
            let Some(kinds) = line
                .fields
                .as_ref()
                .and_then(|fields| messages::meaning(&line.message, fields))
            else {
                damaged.push(number);
                continue;
            };
            for what in kinds {
                stamps.push(line.stamp);
                events.push(Event {
                    time: Default::default(),
                    host: line.host.clone(),
                    what,
                });
            }
        }
        if let Some(first) = damaged.first() {
            let lines = count(damaged.len(), "line");
            self.assumptions.push(format!(
                "Passed over {lines} of {name} that a pager or a paste has cut, the first at line {first}. \
                 journalctl --no-pager prints them whole."
            ));
        } else if !is_kubelet && events.is_empty() {
            let cause = "found no line of a kubelet's log, and no shutdown record; try journalctl -u kubelet -b -1";
            return Err(InputError::about(name, cause));
        }
        clock::set_times(&mut events, stamps);
        Ok(events)
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the built-in pattern is valid")
}

fn advice_for_binary(head: &[u8]) -> Option<&'static str> {
    const COMPRESSED: [&[u8]; 4] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"PK\x03\x04"];
    if COMPRESSED.iter().any(|magic| head.starts_with(magic)) {
        return Some(
            "this file is compressed; unpack it first, as in zcat FILE | winddown replay -",
        );
    }
    let advice = "this is a binary journal; try journalctl --file FILE | winddown replay -";
    head.starts_with(b"LPKSHHRH").then_some(advice)
}

/// The version is read first, so that a later format is named as such whatever its fields are.
fn read_records(text: impl Read) -> io::Result<Vec<ShutdownRecord>> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned {
        format_version: u32,
    }

    let mut bytes = Vec::new();
    if text.take(RECORD_BYTES + 1).read_to_end(&mut bytes)? as u64 > RECORD_BYTES {
        return Err(io::Error::other(format!(
            "the records are larger than the limit of {} MiB",
            RECORD_BYTES >> 20
        )));
    }
    let damaged = |fault| io::Error::other(format!("the shutdown record is damaged: {fault}"));
    for record in serde_json::Deserializer::from_slice(&bytes).into_iter::<Versioned>() {
        let version = record.map_err(damaged)?.format_version;
        if version > RECORD_FORMAT_VERSION {
            return Err(io::Error::other(format!(
                "the shutdown record has format {version}, and this winddown reads up to {RECORD_FORMAT_VERSION}; upgrade it"
            )));
        }
    }
    serde_json::Deserializer::from_slice(&bytes)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(damaged)
}
