//! How a controller is set up.

use std::{net::SocketAddr, str::FromStr, time::Duration};

use http::Uri;
use winddown_core::drainer::ControllerConfig;

/// The name of the Service, the Lease, the Secret, the ConfigMap and the webhook's configuration.
pub(crate) const NAME: &str = "winddown-controller";

pub struct Options {
    pub config: ControllerConfig,
    /// The first of these that can be bound.
    pub listen: Box<[SocketAddr]>,
    /// Health and metrics without TLS.
    pub metrics_listen: Option<Box<[SocketAddr]>>,
    /// `None` registers the Service.
    pub webhook_url: Option<WebhookUrl>,
    /// `None` is that of the pod, or of the kubeconfig's context.
    pub namespace: Option<String>,
    /// A TLS Secret that someone else keeps.
    pub certificate_secret: Option<String>,
    pub certificate_lifetime: Duration,
    /// The API server calls a mutating webhook first, so no other sees an eviction that it holds.
    pub is_mutating: bool,
    /// It only warns and records: no webhook, no certificate and no eviction.
    pub observes_only: bool,
}

/// Where the API server reaches a controller that runs outside the cluster.
#[derive(Clone, Debug)]
pub struct WebhookUrl {
    pub(crate) text: String,
    pub(crate) host: String,
}

impl FromStr for WebhookUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = text
            .parse::<Uri>()
            .ok()
            .filter(|url| url.scheme_str() == Some("https"));
        let authority = url
            .as_ref()
            .and_then(Uri::authority)
            .ok_or("write https://HOST:PORT")?;
        if text.contains(['?', '#']) || authority.as_str().contains('@') {
            return Err("the API server takes no user, query or fragment in it");
        }
        Ok(Self {
            text: text.to_owned(),
            host: authority.host().trim_matches(['[', ']']).to_owned(),
        })
    }
}
