//! Runs a container's preStop hook, which the kubelet leaves in its annotations.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kuberuntime/labels.go#L108-L149>

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::{Client, Config, client::Body};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::containers::seconds_until;
use crate::{
    api::items,
    cri::{Container, Runtime, value},
};

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/lifecycle/handlers.go#L77-L111>
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Handler {
    Exec { command: Vec<String> },
    HttpGet(HttpGet),
    Sleep { seconds: u64 },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HttpGet {
    scheme: String,
    host: String,
    /// A number, or the name of one of the container's ports.
    port: Value,
    path: String,
    http_headers: Vec<Header>,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: String,
}

/// `spent` is how long ago the pod's stop began.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kuberuntime/kuberuntime_container.go#L781-L808>
pub async fn pre_stop(
    runtime: &Runtime,
    container: &Container,
    spent: Duration,
    deadline: Instant,
) -> Result<()> {
    let Some(written) = container
        .annotations
        .get("io.kubernetes.container.preStopHandler")
    else {
        return Ok(());
    };
    let hook = async {
        match serde_json::from_str(written)? {
            Handler::Exec { command } => {
                let code = runtime
                    .exec(container, command, seconds_until(deadline).max(1))
                    .await?;
                ensure!(code == 0, "it exited with {code}");
            }
            Handler::HttpGet(get) => get.send(runtime, container).await?,
            Handler::Sleep { seconds } => {
                sleep(Duration::from_secs(seconds).saturating_sub(spent)).await
            }
        }
        Ok(())
    };
    timeout_at(deadline, hook)
        .await
        .context("it used up the pod's grace")?
}

impl HttpGet {
    /// As in the kubelet, any answer will do, and a certificate is not checked.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/lifecycle/handlers.go#L128-L175>
    async fn send(self, runtime: &Runtime, container: &Container) -> Result<()> {
        let host = match self.host.as_str() {
            "" => runtime
                .address(&container.sandbox_id)
                .await?
                .unwrap_or_else(|| "127.0.0.1".to_owned()),
            host => host.to_owned(),
        };
        let host = if host.contains(':') {
            format!("[{host}]")
        } else {
            host
        };
        let scheme = if self.scheme == "HTTPS" {
            "https"
        } else {
            "http"
        };
        let server = format!(
            "{scheme}://{host}:{}",
            self.port_number(container).context("it names no port")?
        );
        let mut config = Config::new(server.parse()?);
        (
            config.accept_invalid_certs,
            config.root_cert,
            config.default_retry,
        ) = (true, Some(Vec::new()), false);
        let mut request = http::Request::get(format!("/{}", self.path.trim_start_matches('/')));
        for Header { name, value } in self.http_headers {
            request = request.header(name, value);
        }
        // The hook lasts until the body has come.
        Client::try_from(config)?
            .send(request.body(Body::empty())?)
            .await?
            .into_body()
            .collect_bytes()
            .await?;
        Ok(())
    }

    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/probe/util.go#L27-L47>
    fn port_number(&self, container: &Container) -> Option<u64> {
        self.port
            .as_u64()
            .or_else(|| self.port.as_str()?.parse().ok())
            .or_else(|| {
                let ports: Value = value(&container.annotations, "io.kubernetes.container.ports")
                    .parse()
                    .ok()?;
                items(&ports)
                    .iter()
                    .find(|port| port["name"] == self.port)?["containerPort"]
                    .as_u64()
            })
    }
}
