//! A pod's volumes in the mount table.

use std::{
    fs::{self, File},
    path::Path,
    time::Duration,
};

use serde_json::Value;

use crate::store;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// The mounts that the kubelet has made for one pod, other than those in memory.
#[derive(Default)]
pub struct Volumes {
    mounts: Vec<Mount>,
    /// For each that is a CSI volume: its name in `volumesInUse`, and its folder's name.
    names: Vec<(String, String)>,
}

/// A raw block volume is published at `…/publish/VOLUME/POD`, and not in the pod's folder.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/volume/csi/csi_block.go>
const BLOCK_FOLDER: &str = "/volumeDevices/publish/";
const CSI_FOLDER: &str = "/volumes/kubernetes.io~csi/";

#[derive(Clone, PartialEq)]
struct Mount {
    /// The device, and the folder on it.
    source: (String, String),
    place: String,
}

impl Mount {
    fn is_block(&self) -> bool {
        self.place.contains(BLOCK_FOLDER)
    }

    /// Of a CSI volume: its name, and the file that the kubelet keeps on it until it is unstaged.
    fn csi_volume(&self) -> Option<(&str, String)> {
        let (top, rest) = self
            .place
            .split_once(BLOCK_FOLDER)
            .or(self.place.split_once(CSI_FOLDER))?;
        let name = rest.split('/').next()?;
        Some((
            name,
            match self.is_block() {
                true => format!("{top}/volumeDevices/{name}/data/vol_data.json"),
                false => format!("{top}{CSI_FOLDER}{name}/vol_data.json"),
            },
        ))
    }
}

fn is_published(table: &[Mount], volume: &str) -> bool {
    table
        .iter()
        .filter_map(Mount::csi_volume)
        .any(|it| it.0 == volume)
}

fn table() -> Vec<Mount> {
    parse(&String::from_utf8_lossy(
        &fs::read("/proc/self/mountinfo").unwrap_or_default(),
    ))
}

fn parse(table: &str) -> Vec<Mount> {
    let mount = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, _, device, root, place, ..]
            if !line.contains(" - tmpfs ") || place.contains(BLOCK_FOLDER) =>
        {
            Some(Mount {
                source: (device.into(), root.into()),
                place: place.into(),
            })
        }
        _ => None,
    };
    table.lines().filter_map(mount).collect()
}

impl Volumes {
    pub fn of(pod_uid: &str) -> Self {
        Self::among(table(), pod_uid)
    }

    fn among(mut table: Vec<Mount>, pod_uid: &str) -> Self {
        let is_own = |it: &Mount| {
            it.place.contains(&format!("/pods/{pod_uid}/volumes/"))
                || it.is_block() && it.place.ends_with(pod_uid)
        };
        table.retain(is_own);
        let name = |mount: &Mount| {
            let (volume, file) = mount.csi_volume()?;
            let data: Value = store::read(file)?;
            let (driver, handle) = (data["driverName"].as_str()?, data["volumeHandle"].as_str()?);
            Some((
                format!("kubernetes.io/csi/{driver}^{handle}"),
                volume.to_owned(),
            ))
        };
        Self {
            names: table.iter().filter_map(name).collect(),
            mounts: table,
        }
    }

    /// As a Node lists them: those that no pod has mounted now.
    pub fn unused_names(&self) -> Vec<&str> {
        let table = if self.names.is_empty() {
            Vec::new()
        } else {
            table()
        };
        let unused = self.names.iter().filter(|it| !is_published(&table, &it.1));
        unused.map(|it| &*it.0).collect()
    }

    pub fn are_mounted(&self) -> bool {
        !self.mounts.is_empty() && self.are_in(&table())
    }

    /// A driver stages a volume once for the node, and takes it down after its last pod.
    fn are_in(&self, table: &[Mount]) -> bool {
        self.mounts.iter().any(|own| {
            if let Some((volume, file)) = own.csi_volume().filter(|_| own.is_block()) {
                return table.contains(own)
                    || !is_published(table, volume) && Path::new(&file).exists();
            }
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
        let mut left = if self.mounts.is_empty() {
            return;
        } else {
            table()
        };
        left.retain(|it| self.mounts.contains(it));
        let flush_one = |mount: &Mount| match (File::open(&mount.place)?, mount.is_block()) {
            (device, true) => device.sync_all(),
            (folder, false) => Ok(rustix::fs::syncfs(folder)?),
        };
        let flush = move || left.iter().for_each(|it| _ = flush_one(it));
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
