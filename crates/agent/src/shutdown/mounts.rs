//! A pod's volumes in the mount table.

use std::{
    fs::{self, File},
    time::Duration,
};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// The mounts that the kubelet has made for one pod, other than those in memory.
#[derive(Default)]
pub struct Volumes(Vec<Mount>);

#[derive(Clone, PartialEq)]
struct Mount {
    /// The device, and the folder on it.
    source: (String, String),
    place: String,
}

fn table() -> Vec<Mount> {
    parse(&String::from_utf8_lossy(
        &fs::read("/proc/self/mountinfo").unwrap_or_default(),
    ))
}

fn parse(table: &str) -> Vec<Mount> {
    let mount = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, _, device, root, place, ..] if !line.contains(" - tmpfs ") => Some(Mount {
            source: (device.into(), root.into()),
            place: place.into(),
        }),
        _ => None,
    };
    table.lines().filter_map(mount).collect()
}

impl Volumes {
    pub fn of(pod_uid: &str) -> Self {
        Self::among(table(), pod_uid)
    }

    fn among(mut table: Vec<Mount>, pod_uid: &str) -> Self {
        table.retain(|mount| mount.place.contains(&format!("/pods/{pod_uid}/volumes/")));
        Self(table)
    }

    pub fn are_mounted(&self) -> bool {
        !self.0.is_empty() && self.are_in(&table())
    }

    /// A driver stages a volume once for the node, and takes it down after its last pod.
    fn are_in(&self, table: &[Mount]) -> bool {
        self.0.iter().any(|own| {
            let is_at = |part| {
                table
                    .iter()
                    .any(|other| other.source == own.source && other.place.contains(part))
            };
            table.contains(own) || is_at("/plugins/kubernetes.io/") && !is_at("/pods/")
        })
    }

    /// Writes out what is still mounted, while its storage engine runs. Unmounting it behind the
    /// kubelet's back would start the pod on an empty folder if the shutdown were cancelled.
    pub async fn flush(&self) {
        let table = if self.0.is_empty() { return } else { table() };
        let places: Vec<String> = self
            .0
            .iter()
            .filter(|own| table.contains(own))
            .map(|it| it.place.clone())
            .collect();
        let flush = move || {
            places
                .iter()
                .flat_map(File::open)
                .for_each(|folder| _ = rustix::fs::syncfs(folder))
        };
        _ = tokio::time::timeout(FLUSH_TIMEOUT, tokio::task::spawn_blocking(flush)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_is_mounted_until_its_staging_goes_unless_another_pod_holds_that() {
        let line = |place| format!("1 2 8:16 / /var/lib/kubelet/{place} rw - ext4 /dev/sdb rw\n");
        let [own, other, staged] = [
            "pods/a/volumes/csi/pv/mount",
            "pods/b/volumes/csi/pv/mount",
            "plugins/kubernetes.io/csi/x",
        ]
        .map(line);
        let token =
            "1 2 0:9 / /var/lib/kubelet/pods/a/volumes/projected/token rw - tmpfs tmpfs rw\n";
        let volumes = Volumes::among(parse(&format!("{own}{staged}{token}")), "a");
        let tables = [
            format!("{own}{other}"),
            staged.clone(),
            format!("{staged}{other}"),
            token.to_owned(),
        ];
        assert_eq!(
            tables.map(|table| volumes.are_in(&parse(&table))),
            [true, true, false, false]
        );
    }
}
