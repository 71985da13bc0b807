//! The containers' logs in the output of `kubectl cluster-info dump`.
//!
//! Upstream: <https://github.com/kubernetes/kubectl/blob/v0.34.3/pkg/cmd/clusterinfo/clusterinfo_dump.go>

use memchr::memmem::find;

const START: &[u8] = b"\n==== START logs for container ";
const END: &[u8] = b"==== END logs for container ";

/// Overwrites them with spaces, so that the objects keep their lines.
pub(crate) fn blank_log_bytes(bytes: &mut [u8]) {
    let mut rest = bytes;
    while let Some(start) = find(rest, START) {
        let last_line = find(&rest[start..], END).map_or(rest.len(), |at| start + at);
        let end = find(&rest[last_line..], b"\n").map_or(rest.len(), |at| last_line + at);
        rest[start..end]
            .iter_mut()
            .filter(|it| **it != b'\n')
            .for_each(|it| *it = b' ');
        rest = &mut rest[end..];
    }
}

pub(crate) fn blank_logs(text: &mut String) {
    if find(text.as_bytes(), START).is_some() {
        let mut bytes = std::mem::take(text).into_bytes();
        blank_log_bytes(&mut bytes);
        *text = String::from_utf8_lossy(&bytes).into_owned();
    }
}
