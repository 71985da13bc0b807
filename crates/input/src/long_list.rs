//! Reads a file that is one long JSON list in parts: on every core, and without ever holding all of
//! it.
//!
//! The file is cut where an item seems to start. If each part then turns out to be whole items,
//! every cut was right. Anything else, faults included, is left to the reader of whole texts, which
//! gives the same result or the message.

use std::{
    fs::File,
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rayon::prelude::*;
use serde::{Deserialize, de::IgnoredAny};
use winddown_core::model::Source;

use crate::{
    Loader, limits,
    loader::{Converted, Read},
    objects::Item,
    parse::{Input, Piece, TypeName, json},
};

/// Small enough to stay in the processor's cache.
const PART_BYTES: usize = 1 << 20;
/// How far the search for a cut, and for the start of the list, looks.
const PROBE_BYTES: usize = 128 << 10;
/// A file with so few cuts is better read whole.
const LONGEST_PART_BYTES: usize = 32 << 20;

impl Loader {
    /// Whether the file was such a list. If not, nothing has been read.
    pub(crate) fn read_long_list(&mut self, path: &Path) -> bool {
        let sizes = limits::KEPT_TEXT_BYTES as u64 + 1..=limits::FILE_BYTES;
        path.metadata()
            .is_ok_and(|file| file.is_file() && sizes.contains(&file.len()))
            && self.read_in_parts(path, PART_BYTES).is_some()
    }

    /// The same for a file of any size, which lets a test cut a short one.
    pub fn read_in_parts(&mut self, path: &Path, part_bytes: usize) -> Option<()> {
        let list = ListFile::open(path)?;
        let of_items = list.type_name("]}")?.of_items();
        let (parts, objects) = (list.parts(part_bytes)?, AtomicUsize::new(self.objects));
        let read_part = |buffer: &mut Vec<u8>, part: Range<usize>| {
            let text = str::from_utf8(list.read(part.clone(), buffer)?).ok()?;
            let input = Input {
                source: &list.source,
                text,
                offset: part.start,
            };
            let (items, rest) = self.convert_items(input, of_items.as_ref(), &objects)?;
            let is_whole = match part.end == list.length {
                true => list.type_name(rest)?.of_items() == of_items,
                false => rest.trim_matches(json::SPACE) == ",",
            };
            is_whole.then_some(items)
        };
        let parts: Vec<_> = parts
            .into_par_iter()
            .map_init(Vec::new, read_part)
            .collect::<Option<_>>()?;
        self.found.pods.reserve(parts.iter().map(Vec::len).sum());
        self.file_list(of_items.as_ref(), |loader| {
            parts
                .into_iter()
                .flatten()
                .for_each(|it| loader.file_converted(it))
        });
        Some(())
    }

    /// The items with which a text starts, and what follows the last.
    fn convert_items<'a>(
        &self,
        input: Input<'a>,
        of_items: Option<&TypeName>,
        objects: &AtomicUsize,
    ) -> Option<(Vec<Converted>, &'a str)> {
        let (mut items, mut next) = (Vec::new(), input.text.trim_start_matches(json::SPACE));
        while objects.fetch_add(1, Relaxed) < limits::OBJECTS {
            let (item, end) = self.convert_item(input, input.text.len() - next.len(), of_items)?;
            items.push(item);
            next = json::past(&input.text[end..], ",").unwrap_or_default();
            if next.is_empty() {
                items.shrink_to_fit();
                return Some((items, &input.text[end..]));
            }
        }
        None
    }

    /// The item that starts here, and where it ends.
    fn convert_item(
        &self,
        input: Input,
        start: usize,
        of_items: Option<&TypeName>,
    ) -> Option<(Converted, usize)> {
        // A dump is nearly all pods, so their ends are found as they are decoded.
        if self.found.cut_items.is_none()
            && self.found.history.is_none()
            && let Some((pod, end)) = self.converter.pod_at(input, start, of_items)
        {
            return Some((Converted::pod(pod), end));
        }
        let end = start + json::first::<IgnoredAny>(&input.text[start..])?.1;
        match self
            .convert(input.parse(Piece::Json(start..end), of_items).ok()?)
            .ok()?
        {
            Read::Item(converted) if !matches!(converted.item, Item::Other) => {
                Some((converted, end))
            }
            _ => None,
        }
    }
}

struct ListFile {
    file: File,
    length: usize,
    source: Arc<Source>,
    /// All that comes before the first item.
    head: String,
}

impl ListFile {
    fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let source = Arc::new(Source {
            name: path.display().to_string(),
            path: Some(path.to_owned()),
            text: None,
            ..Source::default()
        });
        let list = Self {
            length: file.metadata().ok()?.len() as usize,
            file,
            source,
            head: String::new(),
        };
        let mut buffer = Vec::new();
        let start = list
            .read(0..PROBE_BYTES, &mut buffer)?
            .utf8_chunks()
            .next()?
            .valid();
        let items = json::past(json::past(start.split_once(r#""items""#)?.1, ":")?, "[")?;
        Some(Self {
            head: start[..start.len() - items.len()].to_owned(),
            ..list
        })
    }

    fn read<'b>(&self, range: Range<usize>, buffer: &'b mut Vec<u8>) -> Option<&'b [u8]> {
        buffer.resize(range.end.min(self.length).checked_sub(range.start)?, 0);
        self.file.read_exact_at(buffer, range.start as u64).ok()?;
        Some(buffer)
    }

    /// If the head and this tail make a list, with its items between them.
    fn type_name(&self, tail: &str) -> Option<TypeName> {
        let hollow = format!("{}{{}}{tail}", self.head);
        let json::Outline { type_name, items } = serde_json::from_str(&hollow).ok()?;
        let is_gap = matches!(items?[..], [item] if item.get().as_ptr() == hollow[self.head.len()..].as_ptr());
        (is_gap && type_name.is_list()).then_some(type_name)
    }

    fn parts(&self, part_bytes: usize) -> Option<Vec<Range<usize>>> {
        let cut = |buffer: &mut Vec<u8>, at: usize| {
            Some(at + first_stored_object(self.read(at..at + PROBE_BYTES, buffer)?)?)
        };
        let places = (self.head.len() + part_bytes..self.length)
            .into_par_iter()
            .step_by(part_bytes);
        let mut cuts: Vec<usize> = places.map_init(Vec::new, cut).flatten().collect();
        cuts.extend([self.head.len(), self.length]);
        cuts.sort_unstable();
        cuts.dedup();
        let parts: Vec<_> = cuts.windows(2).map(|pair| pair[0]..pair[1]).collect();
        let longest = parts.iter().map(Range::len).max()?;
        (longest <= LONGEST_PART_BYTES).then_some(parts)
    }
}

/// Where the first whole object with a `metadata.uid` starts. A template inside an item has none.
fn first_stored_object(text: &[u8]) -> Option<usize> {
    #[derive(Deserialize)]
    struct Object {
        #[serde(rename = "metadata")]
        _metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(rename = "uid")]
        _uid: IgnoredAny,
    }
    let mut at = 0;
    // Each turn moves past what it has read, so no text takes long.
    loop {
        at += memchr::memchr(b'{', text.get(at..)?)?;
        let mut values =
            serde_json::Deserializer::from_slice(&text[at..]).into_iter::<IgnoredAny>();
        at += match values.next()? {
            Ok(_)
                if serde_json::from_slice::<Object>(&text[at..at + values.byte_offset()])
                    .is_ok() =>
            {
                return Some(at);
            }
            Ok(_) => values.byte_offset(),
            // A brace inside a string.
            Err(fault) if fault.is_syntax() && fault.line() == 1 => fault.column().max(1),
            Err(_) => return None,
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    /// What was found, origins included, when the text is read in parts and when it is read whole.
    fn both_ways(text: &str, part_bytes: usize) -> [Option<String>; 2] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let (mut in_parts, mut whole) = (Loader::default(), Loader::default());
        let was_read = in_parts.read_in_parts(file.path(), part_bytes).is_some();
        assert_eq!(was_read, !in_parts.is_empty());
        [
            (was_read, in_parts),
            (whole.read_file(file.path()).is_ok(), whole),
        ]
        .map(|(was_read, Loader { found, .. })| {
            was_read.then(|| {
                format!(
                    "{:?}",
                    (
                        found.pods,
                        found.kubelet_pods,
                        found.snapshot,
                        found.record.collected
                    )
                )
            })
        })
    }

    fn items() -> impl Strategy<Value = Vec<Value>> {
        let noise = r#"[{}\[\]",:\\é1 ]{0,6}|items|\{"metadata":\{"uid":"1"\}\}"#;
        let item = ("Pod|Node|Secret", noise, any::<bool>()).prop_map(|(kind, noise, is_quoted)| {
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a", "uid": "1", "labels": {"a": noise}},
                "spec": {"priority": if is_quoted { json!("1") } else { json!(1) }, "other": [{"metadata": {}}, {}]}})
        });
        prop::collection::vec(item, 1..12)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn reads_the_same_wherever_the_parts_begin(items in items(), part_bytes in 20..600usize, is_pretty: bool) {
            let list = json!({"apiVersion": "v1", "items": items, "kind": "List"});
            let text = if is_pretty { format!("{list:#}\n") } else { list.to_string() };
            let [in_parts, whole] = both_ways(&text, part_bytes);
            prop_assert!(whole.is_some());
            prop_assert_eq!(in_parts, whole);
        }

        #[test]
        fn never_differs_on_a_damaged_list(
            items in items(), part_bytes in 20..600usize, place: prop::sample::Index, lost in 0..4usize,
            added in r#"[{}\[\]",: ]{0,2}"#,
        ) {
            let mut text = json!({"apiVersion": "v1", "items": items, "kind": "List"}).to_string();
            let start = text.floor_char_boundary(place.index(text.len()));
            text.replace_range(start..text.ceil_char_boundary(start + lost), &added);
            let [in_parts, whole] = both_ways(&text, part_bytes);
            prop_assert!(in_parts.is_none() || in_parts == whole);
        }
    }

    #[test]
    fn a_typed_list_gives_its_items_their_kind() {
        let pod = r#"{"metadata": {"name": "a", "uid": "1", "annotations": {"kubernetes.io/config.source": "api"}}}"#;
        let [in_parts, whole] = both_ways(
            &format!(r#"{{"kind": "PodList", "items": [{pod}, {pod}]}}"#),
            20,
        );
        assert!(in_parts.is_some() && in_parts == whole);
    }

    #[test]
    fn leaves_all_but_one_plain_list_alone() {
        let pod = r#"{"kind": "Pod", "metadata": {"name": "a", "uid": "1"}}"#;
        for shape in [
            r#"{"spec": {"items": [POD]}}"#,
            r#"{"items": [POD], "kind": "Inventory"}"#,
            r#"{"items": [POD], "kind": "NodeList"}"#,
            r#"{"items": [POD]} {"items": [POD]}"#,
            r#"{"items": [POD], "items": [POD]}"#,
            r#"{"items": [POD,]}"#,
            r#"{"items": [POD POD]}"#,
            r#"{"items": [POD, POD"#,
            r#"{"items": [ "#,
            r#"{"items": [{"kind": "List", "items": [POD]}]}"#,
            r#"{"items": [{"kind": "Backup", "copies": [POD, POD]}]}"#,
        ] {
            assert_eq!(both_ways(&shape.replace("POD", pod), 4)[0], None, "{shape}");
        }
    }
}
