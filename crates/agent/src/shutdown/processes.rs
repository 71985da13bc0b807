//! Sees containers end as the kernel does. A runtime reports that only after it has cleaned up,
//! some 100 ms later.

use std::{fs, future::pending};

use futures::future::join_all;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::io::unix::AsyncFd;

use crate::cri::{Container, Runtime};

/// Returns when the main process of each has ended, and the pod has no other container. In any
/// doubt it never does, which leaves the word to the runtime.
pub(super) async fn end_of(runtime: &Runtime, pod_uid: &str, containers: &[Container]) {
    let ends = join_all(
        containers
            .iter()
            .map(|container| end_of_one(runtime, container)),
    )
    .await;
    let is_known = |listed: &Container| containers.iter().any(|it| it.id == listed.id);
    if ends.contains(&None)
        || !runtime
            .running(Some(pod_uid))
            .await
            .is_ok_and(|listed| listed.iter().all(is_known))
    {
        pending().await
    }
}

async fn end_of_one(runtime: &Runtime, container: &Container) -> Option<()> {
    let pid = runtime.main_process(container).await?;
    #[expect(
        deprecated,
        reason = "it is sound for an owned descriptor, and its successor is unsafe"
    )]
    let process = AsyncFd::new(pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?).ok()?;
    // Under a virtual machine, or seen from another PID namespace, the number is that of some other
    // process.
    fs::read_to_string(format!("/proc/{pid}/cgroup"))
        .ok()
        .filter(|groups| groups.contains(&container.id))?;
    process.readable().await.ok().map(drop)
}
