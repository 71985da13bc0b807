//! The control groups that become a testbed's roots.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

const MOUNT: &str = "/sys/fs/cgroup";

/// Where groups called `name` go: one for each hierarchy, as close to the caller's own as the
/// kernel allows.
pub(crate) fn places(name: &str) -> io::Result<Vec<PathBuf>> {
    let membership = fs::read_to_string("/proc/self/cgroup")?;
    let rows = membership
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let mount = Path::new(MOUNT);
    if mount.join("cgroup.controllers").exists() {
        // On cgroup v2 a group with processes cannot give its children controllers, so look further
        // up.
        let own = mount.join(
            rows.filter(|(controllers, _)| controllers.is_empty())
                .map(|row| row.1)
                .collect::<String>(),
        );
        let parent = own
            .ancestors()
            .find(|group| delegates_what_a_kubelet_needs(group))
            .unwrap_or(mount);
        return Ok(vec![parent.join(name)]);
    }
    let hierarchies = rows.filter(|(controllers, _)| !controllers.is_empty());
    Ok(hierarchies
        .map(|(controllers, own)| {
            let root = mount.join(controllers.trim_start_matches("name="));
            // A container may have its own group mounted as the root, and still be told the host's
            // path.
            let parent = Some(root.join(own))
                .filter(|own| own.exists())
                .unwrap_or(root);
            parent.join(name)
        })
        .filter(|group| group.with_file_name("cgroup.procs").exists())
        .collect())
}

fn delegates_what_a_kubelet_needs(group: &Path) -> bool {
    let enabled = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
    ["cpu", "cpuset", "memory", "pids"]
        .iter()
        .all(|needed| enabled.split_whitespace().any(|name| name == *needed))
}

pub(crate) fn create(group: &Path) -> io::Result<()> {
    fs::create_dir(group)?;
    // A new v1 cpuset has no processors and no memory, and refuses members until it gets some.
    for setting in ["cpuset.cpus", "cpuset.mems"] {
        if group.join("tasks").exists() && group.join(setting).exists() {
            fs::write(
                group.join(setting),
                fs::read(group.with_file_name(setting))?,
            )?;
        }
    }
    Ok(())
}

/// Removes a group and those below it, giving their killed processes time to go.
pub(crate) fn remove(group: &Path) {
    for entry in fs::read_dir(group).into_iter().flatten().flatten() {
        if entry.path().is_dir() {
            remove(&entry.path());
        }
    }
    for _ in 0..100 {
        match fs::remove_dir(group) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                thread::sleep(Duration::from_millis(100))
            }
            _ => return,
        }
    }
}
