//! A file's new text, and how it reaches the disk.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use winddown_core::{model::Source, rules::Edit};

use crate::splice::splice;

#[derive(Clone, Debug)]
pub struct Draft {
    source: Arc<Source>,
    text: String,
    /// By how many bytes each edited document has grown, under its start in the old text.
    growth: BTreeMap<usize, isize>,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("{0} has changed since it was read, and is left alone")]
    Changed(String),
    #[error("cannot write {0}: {1}")]
    Io(String, io::Error),
}

impl Draft {
    /// `None` unless the source is a file whose text was kept.
    pub(crate) fn of(source: &Arc<Source>) -> Option<Self> {
        source.path.as_ref().filter(|path| path.is_file())?;
        Some(Self {
            source: source.clone(),
            text: source.text.clone()?,
            growth: BTreeMap::new(),
        })
    }

    /// `None`, and no change, if the edit cannot be made safely.
    pub(crate) fn apply(&mut self, edit: &Edit) -> Option<()> {
        let old = &edit.origin.range;
        let moved = |at: usize| {
            at.checked_add_signed(self.growth.range(..at).map(|(_, bytes)| bytes).sum())
        };
        let steps: Vec<String> = edit.origin.at(&edit.path).steps().collect();
        let text = splice(
            &self.text,
            moved(old.start)?..moved(old.end)?,
            &steps,
            &edit.change,
        )?;
        *self.growth.entry(old.start).or_default() +=
            text.len() as isize - self.text.len() as isize;
        self.text = text;
        Some(())
    }

    pub fn name(&self) -> &str {
        &self.source.name
    }

    fn old_text(&self) -> &str {
        self.source.text.as_deref().unwrap_or_default()
    }

    pub fn diff(&self) -> String {
        let diff = similar::TextDiff::from_lines(self.old_text(), &self.text);
        diff.unified_diff()
            .header(self.name(), self.name())
            .to_string()
    }

    /// Replaces the file in one step, or the file that it links to. Its encoding, mode and owner
    /// stay.
    pub fn write(&self) -> Result<(), WriteError> {
        match self.replace_if_unchanged() {
            Ok(true) => Ok(()),
            Ok(false) => Err(WriteError::Changed(self.name().to_owned())),
            Err(fault) => Err(WriteError::Io(self.name().to_owned(), fault)),
        }
    }

    fn replace_if_unchanged(&self) -> io::Result<bool> {
        let path = fs::canonicalize(self.source.path.as_deref().unwrap_or(Path::new("")))?;
        let (old, metadata) = (fs::read(&path)?, fs::metadata(&path)?);
        // The kubelet passes over a name that starts with a dot. On an error the file is removed
        // when it is dropped.
        let mut file = tempfile::Builder::new()
            .prefix(".winddown-")
            .tempfile_in(path.parent().unwrap_or(&path))?;
        file.write_all(&encode_like(&old, &self.text))?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(file.as_file(), Some(metadata.uid()), Some(metadata.gid()))?;
        }
        file.as_file().set_permissions(metadata.permissions())?;
        file.as_file().sync_all()?;
        if fs::read(&path)? != encode_like(&old, self.old_text()) {
            return Ok(false);
        }
        file.persist(&path)?;
        Ok(true)
    }
}

/// By the byte order mark, as the text was decoded.
fn encode_like(model: &[u8], text: &str) -> Vec<u8> {
    let wide = |bytes: fn(u16) -> [u8; 2]| {
        [0xfeff]
            .into_iter()
            .chain(text.encode_utf16())
            .flat_map(bytes)
            .collect()
    };
    match model {
        [0xff, 0xfe, ..] => wide(u16::to_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::to_be_bytes),
        [0xef, 0xbb, 0xbf, ..] => format!("\u{feff}{text}").into_bytes(),
        _ => text.as_bytes().to_vec(),
    }
}
