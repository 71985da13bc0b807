//! The agent's files. Those under `/run` go with the boot that they describe.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;
use winddown_core::plan::observed::ShutdownRecord;

/// The node's pods and their storage, as Kubernetes objects.
pub const CACHE: &str = "/run/winddown/cache";
pub const FENCE: &str = "/run/winddown/fence.json";
pub const JOURNAL: &str = "/run/winddown/journal.json";
const INSTANCE: &str = "/run/winddown/instance";
/// The priority classes of static pods, which run after a boot even if the API does not come back.
pub const CLASSES: &str = "/var/lib/winddown/classes";
pub const RECORDS: &str = "/var/lib/winddown/shutdowns";
/// The node's name and the kubeconfig's path, with which a mark can be cleared whatever becomes of
/// the configuration.
pub const IDENTITY: &str = "/var/lib/winddown/identity.json";
/// The start of the last shutdown that an event has told of.
pub const REPORTED: &str = "/var/lib/winddown/reported.json";

/// Space is kept beside the files that a shutdown must write: a file for each, and a spare.
const RESERVES: [(&str, usize); 2] = [("/run/winddown", 3), ("/var/lib/winddown", 2)];
/// Enough for the record of 500 pods.
const RESERVE_BYTES: usize = 256 << 10;

/// Makes the folders, and keeps any other agent out for as long as the result lives.
pub fn claim() -> Result<File> {
    let make = |folder| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    make(CACHE).with_context(|| format!("cannot make {CACHE}; the agent runs as root"))?;
    // A full or read-only disk costs the records, not the shutdown.
    if let Err(fault) = make(CLASSES).and_then(|()| make(RECORDS)) {
        tracing::warn!("cannot make {RECORDS}: {fault}");
    }
    let instance = File::create(INSTANCE).with_context(|| format!("cannot open {INSTANCE}"))?;
    match instance.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another agent is running on this node"),
        locked => locked.with_context(|| format!("cannot lock {INSTANCE}"))?,
    }
    Ok(instance)
}

/// For an agent that has been stopped for good.
pub fn remove_all_but_records() {
    for folder in [
        RESERVES[0].0,
        &format!("{}/reserve", RESERVES[1].0),
        CLASSES,
    ] {
        _ = fs::remove_dir_all(folder);
    }
    _ = [IDENTITY, REPORTED].map(fs::remove_file);
    _ = [RECORDS, RESERVES[1].0].map(fs::remove_dir);
}

/// `None` for a file that is missing or damaged.
pub fn read<T: DeserializeOwned>(path: impl AsRef<Path>) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// A reader sees the old content or the new, never a part.
pub fn write(path: impl AsRef<Path>, value: &impl Serialize) -> io::Result<()> {
    let path = path.as_ref();
    draft(path, &serde_json::to_vec(value)?)?
        .persist(path)
        .map(drop)
        .map_err(|fault| fault.error)
}

/// As [`write`], even if the file system has filled up since [`reserve_space`].
pub fn write_surely(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write(path, value)
        .or_else(|fault| write_in_reserve(path, serde_json::to_vec(value)?).unwrap_or(Err(fault)))
}

/// Gives the first folder in which there is no space, and why.
pub fn reserve_space(root: &Path) -> Result<()> {
    let reserve = |(top, files): (&str, usize)| {
        let folder = root.join(&top[1..]).join("reserve");
        let fill = |file: PathBuf| match file.metadata() {
            Ok(it) if it.len() >= RESERVE_BYTES as u64 => Ok(()),
            _ => fs::create_dir_all(&folder).and_then(|()| {
                Ok(draft(&file, &vec![b' '; RESERVE_BYTES])?
                    .persist(&file)
                    .map(drop)?)
            }),
        };
        (0..files)
            .try_for_each(|at| fill(folder.join(at.to_string())))
            .with_context(|| format!("cannot reserve space in {top}"))
    };
    RESERVES.map(reserve).into_iter().collect()
}

/// Overwrites a file that has its blocks already, since freed space may be taken at once. JSON allows
/// the spaces that pad it. `None` if no such file is left.
fn write_in_reserve(path: &Path, mut bytes: Vec<u8>) -> Option<io::Result<()>> {
    let spare = path.ancestors().skip(1).find_map(|it| {
        files_in(it.join("reserve"))
            .pop()
            .filter(|_| it.ends_with("winddown"))
    })?;
    bytes.resize(bytes.len().max(RESERVE_BYTES), b' ');
    let write = || {
        let mut file = File::options().write(true).open(&spare)?;
        file.write_all(&bytes).and_then(|()| file.sync_all())?;
        // A file that came from the reserve becomes the next spare.
        match path
            .metadata()
            .is_ok_and(|it| it.len() >= RESERVE_BYTES as u64)
        {
            true => Ok(renameat_with(
                CWD,
                &spare,
                CWD,
                path,
                RenameFlags::EXCHANGE,
            )?),
            false => fs::rename(&spare, path),
        }
    };
    Some(write())
}

/// For a file that the agent can do without.
pub fn write_or_warn(path: impl AsRef<Path>, value: &impl Serialize) {
    if let Err(fault) = write(&path, value) {
        tracing::warn!("cannot write {}: {fault}", path.as_ref().display());
    }
}

fn draft(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    Ok(draft)
}

/// The files of a folder in the order of their names. Those with a leading dot are drafts.
pub fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<PathBuf> = shown
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
        .collect();
    files.sort();
    files
}

pub fn record_path(folder: &Path, record: &ShutdownRecord) -> PathBuf {
    folder.join(format!(
        "{}.json",
        record.start_time.strftime("%Y%m%dT%H%M%S%.3fZ")
    ))
}

/// Writes through to the disk, because the power is about to go, and keeps the newest `keep`
/// records.
pub fn save_record(folder: &Path, record: &ShutdownRecord, keep: u32) -> io::Result<()> {
    let path = record_path(folder, record);
    let text = format!("{}\n", serde_json::to_string_pretty(record)?);
    let write = || {
        let draft = draft(&path, text.as_bytes())?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(&path).map(drop)?)
    };
    write()
        .or_else(|fault: io::Error| write_in_reserve(&path, text.into()).unwrap_or(Err(fault)))?;
    File::open(folder)?.sync_all()?;
    // This one stays even if the clock has been set back.
    let others = files_in(folder)
        .into_iter()
        .rev()
        .filter(|it| *it != path && read::<ShutdownRecord>(it).is_some());
    others
        .skip((keep as usize).saturating_sub(1))
        .try_for_each(fs::remove_file)
}

/// By the time of writing, since a machine without a clock can start every boot at the same time.
pub fn last_record() -> Option<ShutdownRecord> {
    let mut files = files_in(RECORDS);
    files.sort_by_key(|file| file.metadata().and_then(|it| it.modified()).ok());
    files.iter().rev().find_map(read)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use winddown_core::plan::observed::ShutdownOwner;

    use super::*;

    #[test]
    fn only_the_newest_records_are_kept_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("0-notes.txt"), "mine").unwrap();
        for second in [10, 20, 30, 5] {
            let record = ShutdownRecord::new(
                "n",
                ShutdownOwner::Agent,
                Timestamp::from_second(second).unwrap(),
            );
            save_record(folder.path(), &record, 2).unwrap();
        }
        let kept = files_in(folder.path())
            .into_iter()
            .map(|it| Some(read::<ShutdownRecord>(it)?.start_time.as_second()));
        assert_eq!(kept.collect::<Vec<_>>(), [None, Some(5), Some(30)]);
    }
}
