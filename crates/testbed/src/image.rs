//! Builds the node's one image from the machine's static busybox, so that no registry is needed.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use serde_json::json;
use tar::{Builder, EntryType, Header};

use crate::IMAGE;
use crate::daemons::output_of;

pub(crate) const BUSYBOX: &str = "/bin/busybox";

/// Writes the image as `docker save` would.
pub(crate) fn write_archive(path: &Path) -> io::Result<()> {
    let mut layer = Builder::new(Vec::new());
    add_file(&mut layer, "bin/busybox", &fs::read(BUSYBOX)?)?;
    for applet in output_of(Command::new(BUSYBOX).arg("--list"))
        .lines()
        .filter(|applet| *applet != "busybox")
    {
        layer.append_link(
            &mut header(EntryType::Symlink, 0),
            format!("bin/{applet}"),
            "busybox",
        )?;
    }
    let layer = layer.into_inner()?;
    let digest = ring::digest::digest(&ring::digest::SHA256, &layer);
    let digest: String = digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();

    let config = json!({
        "os": "linux",
        "architecture": if env::consts::ARCH == "aarch64" { "arm64" } else { "amd64" },
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        // It is the sandbox image too, and a sandbox has to stay up.
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "1000000"]},
    });
    let manifest = json!([{"RepoTags": [IMAGE], "Config": "config.json", "Layers": ["layer.tar"]}]);
    let mut archive = Builder::new(fs::File::create(path)?);
    add_file(
        &mut archive,
        "manifest.json",
        manifest.to_string().as_bytes(),
    )?;
    add_file(&mut archive, "config.json", config.to_string().as_bytes())?;
    add_file(&mut archive, "layer.tar", &layer)?;
    archive.finish()
}

fn add_file(archive: &mut Builder<impl io::Write>, name: &str, content: &[u8]) -> io::Result<()> {
    archive.append_data(
        &mut header(EntryType::Regular, content.len()),
        name,
        content,
    )
}

fn header(kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_mode(0o755);
    header
}
