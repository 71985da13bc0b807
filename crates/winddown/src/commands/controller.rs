//! `winddown controller`.

use std::{
    io::Write,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use winddown_cluster::Connection;
use winddown_controller::{Options, WebhookUrl};
use winddown_core::model::duration::GoDuration;

use crate::Answer;

#[derive(clap::Args)]
pub struct Args {
    /// Only warn and record: no webhook, no certificate and no eviction. Health and metrics are
    /// then served without TLS, at --metrics-listen or else at --listen
    #[arg(long, conflicts_with_all = ["webhook_url", "certificate_secret", "mutating_webhook"])]
    observe_only: bool,
    /// Priority bands and timeouts [default: ordinary pods, then critical ones]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to serve the webhook, health and metrics over TLS
    #[arg(long, value_name = "ADDRESS", default_value = ":9443", value_parser = address)]
    listen: Box<[SocketAddr]>,
    /// Where to serve health and metrics without TLS as well
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    metrics_listen: Option<Box<[SocketAddr]>>,
    /// Where the API server reaches this process [default: the Service winddown-controller]
    #[arg(long, value_name = "URL")]
    webhook_url: Option<WebhookUrl>,
    /// The namespace of its Service, Lease, Secret and ConfigMap [default: the pod's, or the
    /// context's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Serve the certificate in this TLS Secret, such as cert-manager's, instead of making one
    #[arg(long, value_name = "NAME")]
    certificate_secret: Option<String>,
    /// How long its own certificate is valid. It is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime)]
    certificate_lifetime: Duration,
    /// Register a mutating webhook, so that operators' webhooks do not act on a held eviction
    #[arg(long)]
    mutating_webhook: bool,
    /// Remove the webhook, Lease, Secret and ConfigMaps that a stopped controller has left, and exit
    #[arg(long)]
    uninstall: bool,
}

/// The addresses to try. `:PORT` is every address of both families, or of IPv4 on a host that has
/// no IPv6.
pub fn address(text: &str) -> Result<Box<[SocketAddr]>, &'static str> {
    let hosts: &[&str] = if text.starts_with(':') {
        &["[::]", "0.0.0.0"]
    } else {
        &[""]
    };
    let found: Box<[_]> = hosts
        .iter()
        .flat_map(|host| format!("{host}{text}").to_socket_addrs())
        .flatten()
        .collect();
    if found.is_empty() {
        Err("write HOST:PORT or :PORT")
    } else {
        Ok(found)
    }
}

/// The last third has to cover a renewal's way to every replica.
fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = text
        .parse::<GoDuration>()
        .map_err(|fault| fault.to_string())?;
    if lifetime.seconds() < 30 {
        Err("must be at least 30s".to_owned())
    } else {
        Ok(lifetime.unsigned())
    }
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    super::prefer_small_pages();
    let config = winddown_input::read_controller_config(args.config.as_deref())?;
    // More threads would only idle, and one alone would keep reviews waiting behind a long list.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(4)
        .enable_all()
        .build()?;
    if args.uninstall {
        for object in runtime.block_on(winddown_controller::uninstall(
            connection,
            args.namespace,
            args.mutating_webhook,
        ))? {
            writeln!(std::io::stdout(), "{object} deleted")?;
        }
        return Ok(Answer::Yes);
    }
    let Args {
        listen,
        metrics_listen,
        webhook_url,
        namespace,
        certificate_secret,
        certificate_lifetime,
        mutating_webhook,
        ..
    } = args;
    let options = Options {
        config,
        listen,
        metrics_listen,
        webhook_url,
        namespace,
        certificate_secret,
        certificate_lifetime,
        is_mutating: mutating_webhook,
        observes_only: args.observe_only,
    };
    runtime.block_on(winddown_controller::run(options, connection))?;
    Ok(Answer::Yes)
}
