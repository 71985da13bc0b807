//! The files of an installation, and the list that tells them from the user's own.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, Permissions},
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Removal;
use crate::store;

pub const UNIT: &str = "winddown-agent.service";
const LEDGER: &str = "/var/lib/winddown/installed.json";
const UNIT_TEXT: &str = include_str!("../../../../deploy/agent/winddown-agent.service");
const SCOPE_TEXT: &str = include_str!("../../../../deploy/agent/scope.conf");
/// As the unit names them.
const USUAL_PROGRAM: &str = "/usr/local/bin/winddown";
const USUAL_CONFIG: &str = "/etc/winddown/agent.yaml";

pub struct Change {
    pub path: PathBuf,
    pub content: Vec<u8>,
    pub is_program: bool,
    pub fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Write,
    Unchanged,
    /// It is the user's, and stays as it is.
    Keep,
}

/// Later releases read it, so the names are fixed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Each with the SHA-256 of what was written.
    files: BTreeMap<PathBuf, String>,
    /// Those that were not there before.
    folders: BTreeSet<PathBuf>,
    #[serde(skip)]
    pub exists: bool,
}

fn digest(content: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, content);
    digest
        .as_ref()
        .iter()
        .map(|it| format!("{it:02x}"))
        .collect()
}

impl Ledger {
    pub fn read() -> Result<Self> {
        match fs::read(LEDGER) {
            Err(fault) if fault.kind() == ErrorKind::NotFound => Ok(Self::default()),
            bytes => Ok(Self {
                exists: true,
                ..serde_json::from_slice(&bytes?)
                    .with_context(|| format!("cannot read {LEDGER}"))?
            }),
        }
    }

    fn is_own(&self, path: &Path, content: &[u8]) -> bool {
        self.files
            .get(path)
            .is_some_and(|it| *it == digest(content))
    }

    fn change(&self, path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Change {
        let (path, content) = (path.into(), content.into());
        let fate = match fs::read(&path) {
            Ok(old) if old == content => Fate::Unchanged,
            Ok(old) if !self.is_own(&path, &old) || path.is_symlink() => Fate::Keep,
            _ => Fate::Write,
        };
        Change {
            path,
            content,
            is_program: false,
            fate,
        }
    }

    /// `text` is that of a new configuration, if there is none.
    pub fn changes(
        &self,
        config: &Path,
        text: Option<String>,
        runtime_endpoint: &str,
    ) -> Result<Vec<Change>> {
        let program = self.program()?;
        for path in [config, &program.path] {
            let is_plain = |it: char| it.is_alphanumeric() || "/._-+".contains(it);
            ensure!(
                path.to_string_lossy().chars().all(is_plain),
                "a unit cannot name {}; use a path without spaces or signs",
                path.display()
            );
        }
        let unit = UNIT_TEXT
            .replace(USUAL_PROGRAM, &program.path.to_string_lossy())
            .replace(USUAL_CONFIG, &config.to_string_lossy());
        let runtime = if runtime_endpoint.contains("crio") {
            "crio"
        } else {
            "cri-containerd"
        };
        let kept = || Change {
            fate: Fate::Keep,
            ..self.change(config, "")
        };
        let config = text.map_or_else(kept, |it| self.change(config, it));
        Ok(vec![
            program,
            config,
            self.of_systemd(UNIT, &unit),
            self.of_systemd(&format!("{runtime}-.scope.d/winddown.conf"), SCOPE_TEXT),
        ])
    }

    /// One that a package has brought is not hidden, so that it changes with the package.
    fn of_systemd(&self, name: &str, text: &str) -> Change {
        let under = |top| self.change(format!("{top}/systemd/system/{name}"), text);
        let own = under("/etc");
        let packaged = ["/usr/local/lib", "/usr/lib"]
            .map(under)
            .into_iter()
            .find(|it| it.fate == Fate::Unchanged);
        packaged.filter(|_| !own.path.exists()).unwrap_or(own)
    }

    /// It is copied, unless it already is in a folder that only root can change and that stays.
    fn program(&self) -> Result<Change> {
        let running = std::env::current_exe()?;
        let is_installed = ["/usr", "/bin", "/opt/bin"]
            .iter()
            .any(|it| running.starts_with(it));
        // Flatcar's /usr is read-only.
        let is_writable =
            rustix::fs::access("/usr/local/bin", rustix::fs::Access::WRITE_OK).is_ok();
        let path = match (is_installed, is_writable) {
            (true, _) => running.clone(),
            (false, true) => USUAL_PROGRAM.into(),
            (false, false) => "/opt/bin/winddown".into(),
        };
        let change = self.change(path, fs::read(&running)?);
        ensure!(
            change.fate != Fate::Keep,
            "{} is another build; replace it with this one, and run that",
            change.path.display()
        );
        Ok(Change {
            is_program: true,
            ..change
        })
    }

    /// Whether there was anything to write. Each file is listed first, so that none can be left behind.
    pub fn write(mut self, changes: &[Change]) -> Result<bool> {
        let due = Vec::from_iter(changes.iter().filter(|it| it.fate == Fate::Write));
        for change in &due {
            self.files
                .insert(change.path.clone(), digest(&change.content));
            self.folders.extend(
                change
                    .path
                    .ancestors()
                    .skip(1)
                    .filter(|it| !it.exists())
                    .map(Into::into),
            );
        }
        if !due.is_empty() || !self.exists {
            let listed = Path::new(LEDGER)
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| store::write(LEDGER, &self));
            listed.with_context(|| format!("cannot write {LEDGER}"))?;
        }
        for change in &due {
            change
                .write()
                .with_context(|| format!("cannot write {}", change.path.display()))?;
        }
        Ok(!due.is_empty())
    }

    pub fn removal(&self) -> Removal {
        let mut removal = Removal::default();
        for path in self.files.keys() {
            match fs::read(path).map(|it| self.is_own(path, &it)) {
                Ok(true) => removal.removed.push(path.display().to_string()),
                Ok(false) => removal
                    .kept
                    .push((path.display().to_string(), "it has been changed")),
                Err(_) => {}
            }
        }
        removal
    }

    /// Removes the folders that are empty again, and then itself.
    pub fn close(self) -> Result<()> {
        self.folders
            .iter()
            .rev()
            .for_each(|it| _ = fs::remove_dir(it));
        fs::remove_file(LEDGER).with_context(|| format!("cannot remove {LEDGER}"))
    }
}

impl Change {
    fn write(&self) -> Result<()> {
        let folder = self.path.parent().context("it is no file")?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&self.content)?;
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(if self.is_program {
                0o755
            } else {
                0o644
            }))?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(&self.path).map(drop)?)
    }
}
