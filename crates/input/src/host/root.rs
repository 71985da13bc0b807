//! A node's file system, wherever it is mounted.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use winddown_core::model::Source;

use crate::{InputError, read_text};

/// Linux's own limit for one path.
const MOST_LINKS: usize = 40;

pub struct Root(PathBuf);

impl Root {
    pub fn new(folder: &Path) -> Result<Self, InputError> {
        fs::read_dir(folder).map_err(|fault| InputError::about(folder.display(), fault))?;
        Ok(Self(folder.to_owned()))
    }

    /// Where one of the node's paths lies here. Links are followed as the node would, so none leads
    /// out of the root.
    pub fn path(&self, inner: impl AsRef<Path>) -> PathBuf {
        let mut resolved = PathBuf::new();
        self.follow(&mut resolved, inner.as_ref(), &mut 0);
        self.0.join(resolved)
    }

    fn follow(&self, resolved: &mut PathBuf, path: &Path, links: &mut usize) {
        for component in path.components() {
            match component {
                Component::RootDir | Component::Prefix(_) => resolved.clear(),
                Component::CurDir => {}
                Component::ParentDir => _ = resolved.pop(),
                Component::Normal(name) => {
                    match fs::read_link(self.0.join(&*resolved).join(name)) {
                        Ok(target) if *links < MOST_LINKS => {
                            *links += 1;
                            self.follow(resolved, &target, links);
                        }
                        _ => resolved.push(name),
                    }
                }
            }
        }
    }

    pub fn read(&self, inner: impl AsRef<Path>) -> Result<Arc<Source>, InputError> {
        read_text(&self.path(inner)).map(Arc::new)
    }

    /// A systemd file and its drop-ins, in the order in which systemd reads them, each with its
    /// name. `name` is relative to the `systemd` folders, of which an earlier one hides a later
    /// one's file of the same name.
    ///
    /// Upstream, section `main-conf`: <https://github.com/systemd/systemd/blob/018333725f9d8565a47abc54b7a6e301e8492f39/man/standard-conf.xml>
    pub fn systemd_files(&self, name: &str) -> Result<Vec<(OsString, Arc<Source>)>, InputError> {
        let places = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"]
            .map(|top| format!("{top}/systemd/{name}"));
        let mut files = BTreeMap::new();
        for place in places.iter().rev() {
            files.extend(
                self.path(place)
                    .exists()
                    .then(|| (OsString::new(), PathBuf::from(place))),
            );
            let folder = PathBuf::from(format!("{place}.d"));
            let names = fs::read_dir(self.path(&folder))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            let is_read = |name: &OsString| {
                name.to_str()
                    .is_some_and(|it| it.ends_with(".conf") && !it.starts_with('.'))
            };
            files.extend(
                names
                    .filter(is_read)
                    .map(|name| (name.clone(), folder.join(name))),
            );
        }
        // A link to /dev/null hides a file and sets nothing.
        let files = files
            .into_iter()
            .filter(|(_, path)| self.path(path).is_file());
        files
            .map(|(name, path)| Ok((name, self.read(path)?)))
            .collect()
    }
}
