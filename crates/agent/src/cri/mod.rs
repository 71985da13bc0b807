//! A client of the container runtime. It connects again by itself, and retries no call.

pub mod messages;

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use http::uri::PathAndQuery;
use jiff::Timestamp;
use messages::*;
pub use messages::{Container, SANDBOX_READY, Sandbox};
use prost::Message;
use serde::Deserialize;
use tonic::{
    Code, Request, Status,
    body::Body,
    client::Grpc,
    transport::{Endpoint, Error},
};
use tonic_prost::ProstCodec;
use tower::util::BoxCloneSyncService;

pub const POD_UID: &str = "io.kubernetes.pod.uid";
pub const POD_NAME: &str = "io.kubernetes.pod.name";
pub const POD_NAMESPACE: &str = "io.kubernetes.pod.namespace";
/// Beside any time that the call itself is given.
const CALL_SECONDS: u64 = 10;
/// The kubelet's limit.
const MESSAGE_BYTES: usize = 16 << 20;

pub type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Error>;

#[derive(Clone)]
pub struct Runtime(Grpc<Transport>);

/// How a container ended.
#[derive(Clone)]
pub struct Exit {
    pub container: Container,
    pub time: Timestamp,
    pub code: i32,
}

pub fn value<'a>(map: &'a BTreeMap<String, String>, key: &str) -> &'a str {
    map.get(key).map_or("", String::as_str)
}

impl Container {
    pub fn name(&self) -> &str {
        value(&self.labels, "io.kubernetes.container.name")
    }

    pub fn pod_uid(&self) -> &str {
        value(&self.labels, POD_UID)
    }
}

impl Runtime {
    /// `unix:///path`, or the path alone.
    pub fn at(endpoint: &str) -> Result<Self> {
        let path = endpoint.strip_prefix("unix://").unwrap_or(endpoint);
        ensure!(
            path.starts_with('/'),
            "containerRuntimeEndpoint: expected unix:///PATH, found {endpoint:?}"
        );
        let channel =
            Endpoint::from_shared(format!("unix://{path}")).context("containerRuntimeEndpoint")?;
        Ok(Self::over(Transport::new(channel.connect_lazy())))
    }

    pub fn over(transport: Transport) -> Self {
        Self(Grpc::new(transport).max_decoding_message_size(MESSAGE_BYTES))
    }

    /// What has gone already gives an empty reply.
    async fn call<Reply: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
        given_seconds: i64,
    ) -> Result<Reply> {
        let path = PathAndQuery::try_from(format!("/runtime.v1.RuntimeService/{method}"))?;
        let mut grpc = self.0.clone();
        let call = async {
            grpc.ready()
                .await
                .map_err(|fault| Status::unavailable(fault.to_string()))?;
            grpc.unary(Request::new(request), path, ProstCodec::default())
                .await
        };
        match tokio::time::timeout(
            Duration::from_secs(CALL_SECONDS + given_seconds.unsigned_abs()),
            call,
        )
        .await
        {
            Ok(Ok(reply)) => Ok(reply.into_inner()),
            Ok(Err(status)) if status.code() == Code::NotFound => Ok(Reply::default()),
            Ok(Err(status)) => Err(anyhow!("{method}: {}", status.message())),
            Err(_) => Err(anyhow!("{method}: no answer")),
        }
    }

    pub async fn ping(&self) -> Result<()> {
        self.call::<Empty>("Version", Empty {}, 0).await.map(drop)
    }

    /// Ready or not.
    pub async fn sandboxes(&self) -> Result<Vec<Sandbox>> {
        Ok(self
            .call::<Sandboxes>("ListPodSandbox", Empty {}, 0)
            .await?
            .items)
    }

    /// The address of a sandbox on the pod network.
    pub async fn address(&self, sandbox: &str) -> Result<Option<String>> {
        let reply: SandboxStatusReply = self
            .call("PodSandboxStatus", ById { id: sandbox.into() }, 0)
            .await?;
        Ok(reply
            .status
            .and_then(|status| status.network)
            .map(|network| network.ip)
            .filter(|ip| !ip.is_empty()))
    }

    async fn containers(
        &self,
        state: Option<i32>,
        pod_uid: Option<&str>,
    ) -> Result<Vec<Container>> {
        let label_selector = pod_uid
            .map(|uid| (POD_UID.to_owned(), uid.to_owned()))
            .into_iter()
            .collect();
        let filter = Some(ContainerFilter {
            state: state.map(|state| StateValue { state }),
            label_selector,
        });
        let mut listed: Containers = self
            .call("ListContainers", ListContainers { filter }, 0)
            .await?;
        // Other clients of the runtime have containers too.
        listed
            .items
            .retain(|container| !container.pod_uid().is_empty());
        Ok(listed.items)
    }

    /// The running containers of one pod, or of all.
    pub async fn running(&self, pod_uid: Option<&str>) -> Result<Vec<Container>> {
        self.containers(Some(CONTAINER_RUNNING), pod_uid).await
    }

    async fn status(&self, container: &Container, verbose: bool) -> Result<ContainerStatusReply> {
        self.call(
            "ContainerStatus",
            ContainerStatusRequest {
                id: container.id.clone(),
                verbose,
            },
            0,
        )
        .await
    }

    /// The CRI does not promise it, but containerd and CRI-O both tell.
    pub async fn main_process(&self, container: &Container) -> Option<i32> {
        #[derive(Deserialize)]
        struct Info {
            pid: i32,
        }
        let reply = self.status(container, true).await.ok()?;
        serde_json::from_str::<Info>(value(&reply.info, "info"))
            .ok()
            .map(|info| info.pid)
            .filter(|pid| *pid > 0)
    }

    /// The pod's containers that have ended since then, and that the kubelet has not removed yet.
    pub async fn exits(&self, pod_uid: &str, since: Timestamp) -> Result<Vec<Exit>> {
        let mut exits = Vec::new();
        for container in self.containers(None, Some(pod_uid)).await? {
            let status = self
                .status(&container, false)
                .await?
                .status
                .unwrap_or_default();
            let time = Timestamp::from_nanosecond(status.finished_at.into())?;
            exits.extend((time >= since).then_some(Exit {
                container,
                time,
                code: status.exit_code,
            }));
        }
        Ok(exits)
    }

    /// Sends the stop signal, and SIGKILL after the timeout. Returns when the container has ended.
    pub async fn stop(&self, container: &Container, timeout_seconds: i64) -> Result<()> {
        let request = StopContainer {
            id: container.id.clone(),
            timeout_seconds,
        };
        self.call::<Empty>("StopContainer", request, timeout_seconds)
            .await
            .map(drop)
    }

    pub async fn remove(&self, container: &Container) -> Result<()> {
        self.call::<Empty>(
            "RemoveContainer",
            ById {
                id: container.id.clone(),
            },
            0,
        )
        .await
        .map(drop)
    }

    /// Tears its network down, and kills whatever still runs in it.
    pub async fn stop_sandbox(&self, sandbox: &str) -> Result<()> {
        self.call::<Empty>("StopPodSandbox", ById { id: sandbox.into() }, 0)
            .await
            .map(drop)
    }

    /// Gives the command's exit code.
    pub async fn exec(
        &self,
        container: &Container,
        command: Vec<String>,
        timeout_seconds: i64,
    ) -> Result<i32> {
        let request = ExecSync {
            id: container.id.clone(),
            command,
            timeout_seconds,
        };
        Ok(self
            .call::<ExecSyncReply>("ExecSync", request, timeout_seconds)
            .await?
            .exit_code)
    }
}

/// Repeats a call until the runtime answers it. The shutdown's deadline is what ends this.
pub async fn persist<T, Attempt: Future<Output = Result<T>>>(
    attempt: impl FnMut() -> Attempt,
) -> T {
    winddown_cluster::persist("reach the container runtime", 1, attempt).await
}
