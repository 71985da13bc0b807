//! The namespaces, seen from outside: their folder, their cgroups and the command that enters them.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use crate::{NODE, NODE_IP, Options, cgroups, image, node};

/// The testbed's folder as seen from inside. It exists nowhere else.
pub(crate) const HOME: &str = "/run/testbed";
const PREFIX: &str = "winddown-testbed-";
/// Locked while the testbed's owner lives.
const OWNER: &str = "owner";
/// The cgroups to join and later remove, one on each line.
const CGROUPS: &str = "cgroups";

/// The cgroup namespace is made last, because its root is the group that its maker is in.
const JOIN: &str = r#"while read -r group; do echo $$ >"$group/cgroup.procs"; done <"$1/cgroups"
exec unshare --cgroup sh "$1/enter.sh" "$@""#;

pub(crate) fn inside() -> bool {
    Path::new(HOME).is_symlink()
}

pub(crate) fn home(file: &str) -> PathBuf {
    Path::new(HOME).join(file)
}

fn search_path(options: &Options) -> Vec<PathBuf> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let system = ["/usr/sbin", "/sbin"].map(PathBuf::from);
    [options.programs_folder()]
        .into_iter()
        .chain(options.nri_folder())
        .chain(env::split_paths(&inherited))
        .chain(system)
        .collect()
}

/// Why this testbed cannot run here, if it cannot.
pub(crate) fn obstacle(options: &Options) -> Option<String> {
    if !rustix::process::geteuid().is_root() {
        return Some("it needs root".to_owned());
    }
    let api_server = options.programs_folder().join("kube-apiserver");
    let mut needed: Vec<PathBuf> = ["unshare", "setpriv", "ip", "openssl", "etcd"]
        .map(PathBuf::from)
        .into();
    needed.push(api_server);
    needed.extend(options.nri_folder().map(|folder| folder.join("containerd")));
    if options.kubelet.is_some() {
        needed.extend(
            ["containerd", "ctr", "runc", "dbus-daemon", image::BUSYBOX].map(PathBuf::from),
        );
        needed.push(Path::new(node::CNI_PLUGINS).join("ptp"));
    }
    let folders = search_path(options);
    let missing = needed
        .iter()
        .find(|program| !folders.iter().any(|folder| folder.join(program).exists()))?;
    Some(format!(
        "{} is missing (scripts/install-testbed installs it)",
        missing.display()
    ))
}

pub(crate) struct Sandbox {
    pub(crate) folder: PathBuf,
    _owner: File,
}

impl Sandbox {
    pub(crate) fn create() -> io::Result<Self> {
        remove_abandoned();
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?.keep();
        // Locked before it gets its name, so that nobody takes the new folder for an abandoned one.
        let owner = tempfile::NamedTempFile::new_in(&folder)?;
        owner.as_file().lock()?;
        let sandbox = Self {
            _owner: owner.persist(folder.join(OWNER))?,
            folder,
        };

        let groups = cgroups::places(
            &sandbox
                .folder
                .file_name()
                .unwrap_or_default()
                .to_string_lossy(),
        )?;
        let lines: String = groups
            .iter()
            .map(|group| format!("{}\n", group.display()))
            .collect();
        fs::write(sandbox.folder.join(CGROUPS), lines)?;
        groups.iter().try_for_each(|group| cgroups::create(group))?;
        fs::write(sandbox.folder.join("enter.sh"), include_str!("enter.sh"))?;
        Ok(sandbox)
    }

    /// Runs the current program again, inside. The namespaces end when it does, or when the calling
    /// thread does.
    pub(crate) fn reenter(
        &self,
        options: &Options,
        arguments: Vec<OsString>,
    ) -> io::Result<Command> {
        let mut command = Command::new("setpriv");
        command
            .args([
                "--pdeathsig=KILL",
                "unshare",
                "--net",
                "--mount",
                "--pid",
                "--uts",
                "--ipc",
            ])
            .args(["--kill-child", "--mount-proc", "sh", "-ec", JOIN, "testbed"])
            .arg(&self.folder)
            .args([NODE, NODE_IP])
            .arg(env::current_exe()?)
            .args(arguments)
            .env(
                "PATH",
                env::join_paths(search_path(options)).map_err(io::Error::other)?,
            )
            .env("KUBECONFIG", home("kubeconfig"))
            .env("KUBECACHEDIR", home("kubectl-cache"))
            .env("DBUS_SYSTEM_BUS_ADDRESS", crate::logind::BUS_ADDRESS);
        // These point at things outside, which the namespaces cannot and must not reach.
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.ends_with("_PROXY")
                || upper.starts_with("KUBERNETES_")
                || upper == "NOTIFY_SOCKET"
            {
                command.env_remove(name);
            }
        }
        Ok(command)
    }

    /// The last lines of each log.
    pub(crate) fn log_tails(&self) -> String {
        let files = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let mut logs: Vec<_> = files
            .filter(|file| file.extension().is_some_and(|end| end == "log"))
            .collect();
        logs.sort();
        let mut tails = String::new();
        for log in logs {
            let text = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
            let lines: Vec<_> = text.lines().collect();
            tails += &format!(
                "--- end of {}\n",
                log.file_name().unwrap_or_default().display()
            );
            for line in &lines[lines.len().saturating_sub(10)..] {
                tails.extend(line.chars().take(300).chain(['\n']));
            }
        }
        tails
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        remove_cgroups(&self.folder);
        if env::var_os("TESTBED_KEEP").is_some() {
            let _ = fs::remove_file(self.folder.join(OWNER));
            eprintln!("The testbed's files are kept in {}", self.folder.display());
        } else {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

fn remove_cgroups(folder: &Path) {
    for group in fs::read_to_string(folder.join(CGROUPS))
        .unwrap_or_default()
        .lines()
    {
        cgroups::remove(Path::new(group));
    }
}

/// An interrupted test takes its processes along, but leaves its folder and empty cgroups.
fn remove_abandoned() {
    use std::os::unix::fs::MetadataExt;

    for entry in fs::read_dir(env::temp_dir())
        .into_iter()
        .flatten()
        .flatten()
    {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry
                .metadata()
                .is_ok_and(|folder| folder.is_dir() && folder.uid() == 0)
            && let Ok(owner) = File::open(entry.path().join(OWNER))
            && owner.try_lock().is_ok()
        {
            remove_cgroups(&entry.path());
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
