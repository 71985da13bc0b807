//! Reads files, folders and standard input.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use walkdir::WalkDir;
use winddown_core::model::{Origin, Source};

use crate::{
    InputError, Kind, Loader, dump_logs::blank_log_bytes, limits, objects::Item, parse::Input,
    snapshot_file,
};

/// Reads a file, or standard input for `-`, as UTF-8 or, after a byte order mark, UTF-16.
pub fn read_text(path: &Path) -> Result<Source, InputError> {
    let from_stdin = path == Path::new("-");
    let name = if from_stdin {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    };
    let bytes = if from_stdin {
        read_limited(io::stdin().lock(), 0)
    } else {
        read_file(path)
    };
    let bytes = bytes.map_err(|fault| InputError::about(&name, fault))?;
    let text = decode(&name, bytes)?;
    Ok(Source {
        name,
        path: (!from_stdin).then(|| path.to_owned()),
        text: Some(text),
        ..Source::default()
    })
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::FileTypeExt;
        if metadata.file_type().is_char_device() || metadata.file_type().is_block_device() {
            return Err(io::Error::other("is a device, not a file"));
        }
    }
    read_limited(File::open(path)?, metadata.len())
}

fn read_limited(reader: impl Read, expected_bytes: u64) -> io::Result<Vec<u8>> {
    let too_large = || {
        io::Error::other(format!(
            "is larger than the limit of {} GiB",
            limits::FILE_BYTES >> 30
        ))
    };
    if expected_bytes > limits::FILE_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected_bytes as usize)?;
    reader
        .take(limits::FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limits::FILE_BYTES {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}

fn decode(name: &str, bytes: Vec<u8>) -> Result<String, InputError> {
    // Plain UTF-8 keeps its buffer, so a large dump is held once.
    let mut bytes = match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') => return Ok(text),
        Ok(text) => text.into_bytes(),
        Err(fault) => fault.into_bytes(),
    };
    // A container may log anything.
    blank_log_bytes(&mut bytes);
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(char::REPLACEMENT_CHARACTER).filter(|_| malformed) {
        Some(at) => {
            let cause = "this is not UTF-8 or UTF-16 text; save it as UTF-8, or unpack it if it is an archive";
            Err(InputError::in_text(name, &text, at..at + 3, cause))
        }
        None => Ok(text.into_owned()),
    }
}

pub(crate) fn has_data_name(name: &str) -> bool {
    [".yaml", ".yml", ".json", ".jsonl"]
        .iter()
        .any(|ending| name.to_lowercase().ends_with(ending))
}

fn is_hidden(entry: &walkdir::DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

pub(crate) fn walk(
    folder: &Path,
    depth: usize,
) -> impl Iterator<Item = Result<walkdir::DirEntry, InputError>> {
    let entries = WalkDir::new(folder)
        .follow_links(true)
        .max_depth(depth)
        .sort_by_file_name()
        .into_iter();
    let is_dangling = |fault: &walkdir::Error| {
        fault.depth() > 0
            && fault
                .io_error()
                .is_some_and(|fault| fault.kind() == io::ErrorKind::NotFound)
    };
    entries
        .filter_entry(|entry| !is_hidden(entry))
        .filter_map(move |entry| match entry {
            Ok(entry) => entry.file_type().is_file().then_some(Ok(entry)),
            Err(fault) => (!is_dangling(&fault)).then(|| Err(InputError::new(fault.to_string()))),
        })
}

impl Loader {
    /// Reads a file, or standard input for `-`.
    pub fn read_file(&mut self, path: &Path) -> Result<(), InputError> {
        match self.read_long_list(path) {
            true => Ok(()),
            false => self.read_source(read_text(path)?),
        }
    }

    /// Reads a static pod folder as the kubelet does: every file whose name does not start with a
    /// dot. A later [`Self::read_folder`] passes that folder over.
    pub fn read_static_pods(&mut self, folder: &Path) -> Result<(), InputError> {
        self.static_pod_folder = folder.canonicalize().ok();
        for entry in walk(folder, 1) {
            let path = entry?.into_path();
            let name = path.display().to_string();
            match read_text(&path) {
                Ok(source) => self.read_manifest(source)?,
                Err(fault) if has_data_name(&name) => return Err(fault),
                Err(fault) => self.file(Item::Manifest(Origin::named(name), Err(fault.cause))),
            }
        }
        Ok(())
    }

    /// Reads one file of a static pod folder. Only its first document counts.
    pub fn read_manifest(&mut self, source: Source) -> Result<(), InputError> {
        let source = Arc::new(source);
        let input = Input::whole(&source, source.text.as_deref().unwrap_or_default());
        let whole = Origin {
            source: source.clone(),
            range: 0..input.text.len(),
            ..Origin::default()
        };
        let read = || -> Result<Result<_, &str>, InputError> {
            if input.text.len() > limits::STATIC_MANIFEST_BYTES {
                return Ok(Err("it is larger than the kubelet's limit of 10 MiB"));
            }
            match input
                .first()?
                .filter(|document| Kind::of(&document.type_name) == Some(Kind::Pod))
            {
                Some(document) => Ok(Ok((
                    self.converter.read_pod(&document)?,
                    snapshot_file::cut_manifest(&document)?,
                ))),
                None => Ok(Err("it does not start with a Pod")),
            }
        };
        let item = match read() {
            Ok(Ok((pod, cut))) => {
                self.found
                    .cut_items
                    .iter_mut()
                    .for_each(|items| items.push(cut.clone()));
                Item::Manifest(pod.origin.clone(), Ok(Box::new(pod)))
            }
            Ok(Err(why)) => Item::Manifest(whole, Err(why.to_owned())),
            Err(fault) if has_data_name(&source.name) => return Err(fault),
            Err(fault) => Item::Manifest(whole, Err(fault.cause)),
        };
        self.file(item);
        Ok(())
    }
}
