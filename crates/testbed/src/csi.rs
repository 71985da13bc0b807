//! A CSI driver that attaches, stages and mounts folders and loop devices.
//!
//! It runs in the test's process. A witness stands for its pod, and once that has been told to stop,
//! the driver answers no call.
//!
//! Messages: <https://github.com/container-storage-interface/spec/blob/v1.9.0/csi.proto>

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use prost::Message;
use serde_json::{Value, json};

use crate::api::text_at;
use crate::daemons::{locked, output_of};
use crate::sandbox::home;
use crate::{Api, Bed, NODE, Witness, grpc, uptime};

/// The name of the driver, and of the witness that stands for its pod.
pub const CSI_DRIVER: &str = "testbed-csi";
const REGISTRY: &str = "/var/lib/kubelet/plugins_registry";
const SOCKET: &str = "/var/lib/kubelet/plugins/testbed-csi.sock";
const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";
const DETACH_SECONDS: f64 = 2.0;
/// `NodeGetCapabilitiesResponse`, with only STAGE_UNSTAGE_VOLUME.
const CAPABILITIES: [u8; 6] = [0x0a, 4, 0x0a, 2, 0x08, 1];

/// `PluginInfo`. With only its first field, it is also `NodeGetInfoResponse`.
#[derive(Message)]
struct Info {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "3")]
    endpoint: String,
    #[prost(string, repeated, tag = "4")]
    versions: Vec<String>,
}

/// The fields that the four calls about a volume use. Their meaning differs from call to call.
#[derive(Message)]
struct VolumeCall {
    #[prost(string, tag = "1")]
    volume: String,
    #[prost(bytes, tag = "2")]
    second: Vec<u8>,
    #[prost(string, tag = "3")]
    staging: String,
    #[prost(bytes, tag = "4")]
    fourth: Vec<u8>,
}

/// What the driver has done.
#[derive(Clone, Default)]
pub struct Csi(Arc<Mutex<Vec<(String, f64)>>>);

impl Csi {
    /// The [`uptime`] of a step such as `NodeUnstageVolume data`, `attach data NODE` or
    /// `detach data NODE`.
    pub fn time_of(&self, step: &str) -> Option<f64> {
        locked(&self.0)
            .iter()
            .find(|it| it.0 == step)
            .map(|it| it.1)
    }

    fn note(&self, step: String) {
        locked(&self.0).push((step, uptime()));
    }

    fn answer(&self, method: &str, request: &[u8]) -> Option<Vec<u8>> {
        let notes = fs::read_to_string(home("notes").join(CSI_DRIVER)).ok()?;
        if notes.rfind("sigterm") > notes.rfind("start") {
            return None;
        }
        match method {
            "GetInfo" => Some(
                Info {
                    kind: "CSIPlugin".into(),
                    name: CSI_DRIVER.into(),
                    endpoint: SOCKET.into(),
                    versions: vec!["1.0.0".into()],
                }
                .encode_to_vec(),
            ),
            "NodeGetInfo" => Some(
                Info {
                    kind: NODE.into(),
                    ..Info::default()
                }
                .encode_to_vec(),
            ),
            "NodeGetCapabilities" => Some(CAPABILITIES.into()),
            "NotifyRegistrationStatus" => Some(Vec::new()),
            _ => {
                let call = VolumeCall::decode(request).ok()?;
                mount_or_unmount(method, &call)?;
                self.note(format!("{method} {}", call.volume));
                Some(Vec::new())
            }
        }
    }

    /// Does the work of the external-attacher.
    fn attend(&self, api: &Api, attachment: &Value) -> Option<()> {
        let path = format!("{ATTACHMENTS}/{}", text_at(attachment, "/metadata/name"));
        let patch = |path: &str, body| {
            api.send("PATCH", path, "application/merge-patch+json", &body)
                .ok()
        };
        let [volume, node] = ["/spec/source/persistentVolumeName", "/spec/nodeName"]
            .map(|it| text_at(attachment, it));
        if attachment["metadata"]["deletionTimestamp"].is_string() {
            thread::sleep(Duration::from_secs_f64(DETACH_SECONDS));
            self.note(format!("detach {volume} {node}"));
            patch(&path, json!({"metadata": {"finalizers": null}}))?;
        } else if attachment["status"]["attached"] != true {
            patch(
                &path,
                json!({"metadata": {"finalizers": ["testbed.invalid/attacher"]}}),
            )?;
            patch(
                &format!("{path}/status"),
                json!({"status": {"attached": true}}),
            )?;
            self.note(format!("attach {volume} {node}"));
        }
        Some(())
    }
}

fn mount_or_unmount(method: &str, call: &VolumeCall) -> Option<()> {
    let bind =
        |from: &Path, to: &str| output_of(Command::new("mount").arg("--bind").arg(from).arg(to));
    let disk = home("volumes").join(&call.volume);
    match method {
        "NodeStageVolume" if disk.is_dir() => _ = bind(&disk, &call.staging),
        "NodeStageVolume" => {}
        "NodePublishVolume" if disk.is_dir() => {
            let target = str::from_utf8(&call.fourth).ok()?;
            fs::create_dir_all(target).ok()?;
            bind(Path::new(&call.staging), target);
        }
        "NodePublishVolume" => {
            let target = str::from_utf8(&call.fourth).ok()?;
            File::create(target).ok()?;
            bind(&disk, target);
        }
        "NodeUnpublishVolume" | "NodeUnstageVolume" => {
            let place = str::from_utf8(&call.second).ok()?;
            // It may be asked twice.
            _ = Command::new("umount").args(["--quiet", place]).output();
            _ = fs::remove_file(place).or_else(|_| fs::remove_dir(place));
        }
        _ => return None,
    }
    Some(())
}

impl Bed {
    /// Starts the driver and its pod. It needs the node, and the controller `attachdetach`.
    pub fn start_csi_driver(&self) -> Csi {
        fs::create_dir(self.path("volumes")).expect("cannot make the folder of volumes");
        self.create(&json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver",
            "metadata": {"name": CSI_DRIVER}, "spec": {"attachRequired": true},
        }));
        let registry = json!({"name": "registry", "hostPath": {"path": REGISTRY}});
        self.create(&Witness::new(CSI_DRIVER).with_volume(registry).pod());
        self.wait_ready("default", CSI_DRIVER);

        let csi = Csi::default();
        let (node_plugin, attacher, api) = (csi.clone(), csi.clone(), Api::clone(self));
        let handler: grpc::Handler =
            Arc::new(move |method, request| node_plugin.answer(method, request));
        grpc::serve(Path::new(SOCKET), handler.clone());
        // The kubelet sends this path as the authority. With the `@`, it parses as one.
        grpc::serve(&Path::new(REGISTRY).join("csi@localhost"), handler);
        thread::spawn(move || {
            loop {
                let list = api.probe(ATTACHMENTS).unwrap_or_default();
                for attachment in list["items"].as_array().into_iter().flatten() {
                    attacher.attend(&api, attachment);
                }
                thread::sleep(Duration::from_millis(100));
            }
        });
        self.wait_until("the driver to register", || {
            self.get(&format!("/apis/storage.k8s.io/v1/csinodes/{NODE}"))["spec"]["drivers"][0]["name"] == CSI_DRIVER
        });
        csi
    }

    /// Creates a volume of the driver and a claim that is bound to it, both with this name.
    pub fn create_csi_claim(&self, name: &str, is_block: bool) {
        let disk = self.path("volumes").join(name);
        if is_block {
            let image = disk.with_extension("img");
            File::create(&image)
                .and_then(|it| it.set_len(1 << 20))
                .expect("cannot make a disk");
            let device = output_of(
                Command::new("losetup")
                    .args(["--find", "--show"])
                    .arg(image),
            );
            // A device that is detached while open goes when the test does.
            std::mem::forget(File::open(device.trim()).expect("cannot open the loop device"));
            output_of(Command::new("losetup").args(["--detach", device.trim()]));
            std::os::unix::fs::symlink(device.trim(), disk).expect("cannot link the disk");
        } else {
            fs::create_dir(disk).expect("cannot make a disk");
        }
        let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Mi"}));
        let mode = if is_block { "Block" } else { "Filesystem" };
        let claim = self.create(&json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": name, "volumeMode": mode},
        }));
        self.create(&json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {
                "accessModes": modes, "capacity": size, "volumeMode": mode,
                "csi": {"driver": CSI_DRIVER, "volumeHandle": name},
                "claimRef": {"namespace": "default", "name": name, "uid": claim["metadata"]["uid"]},
            },
        }));
        self.patch(
            &format!("{}/status", self.path_of(&claim)),
            &json!({"status": {"phase": "Bound", "capacity": size}}),
        );
    }
}
