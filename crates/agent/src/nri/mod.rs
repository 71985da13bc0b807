//! A plugin of the container runtime that refuses to let it create containers.
//!
//! The runtime drops a plugin that is silent for 2 s, or that has gone, and creates the container.
//!
//! Upstream: <https://github.com/containerd/nri/blob/8ec8b285eae3ef5d2dbab8e679aad47f5ac58da9/pkg/adaptation/plugin.go>

mod messages;
#[cfg(test)]
mod tests;
mod wire;

use std::{convert::Infallible, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use messages::*;
use prost::Message;
use tokio::{net::UnixStream, time::timeout};
use wire::*;

const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(3);
/// A refused start would count as an exit, and a refused sandbox would have its network set up again
/// and again.
const CREATE_CONTAINER_EVENT: i32 = 1 << 3;
const FAILED_PRECONDITION: i32 = 9;

pub struct Plugin(Wire);

/// Proves that a plugin can register. It leaves before the runtime would hold any container up for
/// it.
///
/// Docker's containerd can have this socket beside the one that runs the pods, whose socket is `cri`.
pub async fn try_registering(socket: &Path, cri: &Path) -> Result<()> {
    let attempt = async {
        let (own, other) = (connect(socket).await?, connect(cri).await?);
        let owners = [own.peer_cred()?.pid(), other.peer_cred()?.pid()];
        // systemd may listen in a runtime's place.
        let is_same = owners[0] == owners[1] || owners.contains(&Some(1));
        let (mut plugin, configure) = Plugin::register(own).await?;
        plugin
            .answer(
                configure,
                Err("winddown only checks that it can register, and will do so during a shutdown"),
            )
            .await?;
        ensure!(
            is_same,
            "{} belongs to another container runtime",
            socket.display()
        );
        Ok(())
    };
    timeout(REGISTRATION_TIMEOUT, attempt)
        .await
        .context("the runtime does not answer a plugin")?
}

async fn connect(socket: &Path) -> Result<UnixStream> {
    UnixStream::connect(socket)
        .await
        .with_context(|| format!("nothing listens at {}", socket.display()))
}

impl Plugin {
    /// From when this returns, the runtime asks before it creates a container.
    pub async fn connect(socket: &Path) -> Result<Self> {
        let attempt = async {
            let (mut plugin, configure) = Self::register(connect(socket).await?).await?;
            plugin
                .answer(
                    configure,
                    Ok(ConfigureReply {
                        events: CREATE_CONTAINER_EVENT,
                    }
                    .encode_to_vec()),
                )
                .await?;
            loop {
                let (stream, request) = plugin.next_call().await?;
                let Synchronize { more } = Message::decode(&*request.payload)?;
                plugin
                    .answer(stream, Ok(SynchronizeReply { more }.encode_to_vec()))
                    .await?;
                if !more {
                    return Ok(plugin);
                }
            }
        };
        timeout(REGISTRATION_TIMEOUT, attempt)
            .await
            .context("the runtime does not answer a plugin")?
    }

    /// Gives the stream of the `Configure` call with which the runtime accepts it.
    async fn register(socket: UnixStream) -> Result<(Self, u32)> {
        let mut plugin = Self(Wire::new(socket));
        let request = Request {
            service: "nri.pkg.api.v1alpha1.Runtime".into(),
            method: "RegisterPlugin".into(),
            // First, so that no other plugin sets anything up for a container that is refused.
            payload: RegisterPlugin {
                name: "winddown".into(),
                index: "00".into(),
            }
            .encode_to_vec(),
        };
        plugin.0.send(RUNTIME_CHANNEL, 1, REQUEST, &request).await?;
        let (stream, _) = plugin.next_call().await?;
        Ok((plugin, stream))
    }

    /// Until the connection is lost. `may_run` is asked with a pod's UID.
    pub async fn serve(mut self, may_run: impl Fn(&str) -> bool) -> Result<Infallible> {
        loop {
            let (stream, request) = self.next_call().await?;
            let is_allowed = request.method != "CreateContainer"
                || may_run(
                    &CreateContainer::decode(&*request.payload)?
                        .pod
                        .unwrap_or_default()
                        .uid,
                );
            self.answer(
                stream,
                is_allowed
                    .then(Vec::new)
                    .ok_or("winddown: the node is shutting down"),
            )
            .await?;
        }
    }

    async fn next_call(&mut self) -> Result<(u32, Request)> {
        loop {
            let packet = self
                .0
                .receive()
                .await
                .context("the runtime has dropped the plugin")?;
            if packet.channel == PLUGIN_CHANNEL {
                return Ok((packet.stream, Request::decode(&*packet.body)?));
            } else if let Some(status) = Response::decode(&*packet.body)?
                .status
                .filter(|it| it.code != 0)
            {
                bail!("the runtime refuses the plugin: {}", status.message);
            }
        }
    }

    async fn answer(&mut self, stream: u32, outcome: Result<Vec<u8>, &str>) -> Result<()> {
        let refusal = outcome.as_ref().err().map(|it| Status {
            code: FAILED_PRECONDITION,
            message: it.to_string(),
        });
        let response = Response {
            status: refusal,
            payload: outcome.unwrap_or_default(),
        };
        self.0
            .send(PLUGIN_CHANNEL, stream, RESPONSE, &response)
            .await
    }
}
