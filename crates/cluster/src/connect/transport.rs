//! The connections to one server. kube's own builder takes no TLS settings from outside.

use std::time::Duration;

use anyhow::{Context, Result};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::{
        legacy,
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::{Client, Config};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, service_fn};
use tower_http::decompression::Decompression;

use super::tls::{self, Identity};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than any watch or list lasts. Without it, a connection that died in a list would be
/// waited on for ever.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(90);

/// Takes whole URLs, and adds no credentials but the certificate.
pub fn open(config: &Config, identity: Option<&Identity>) -> Result<Client> {
    let tls = tls::client_config(config, identity)?;
    let proxy = config.proxy_url.as_ref().map(|url| {
        let matcher = Matcher::builder().all(url.to_string()).build();
        let proxy = matcher.intercept(&config.cluster_url);
        proxy.context("the proxy and the server need schemes that are known")
    });
    let (proxy, proxy_tls) = (proxy.transpose()?, tls.clone());
    let dial = service_fn(move |server| dial(server, proxy.clone(), proxy_tls.clone()));
    let mut https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let mut connector = TimeoutConnector::new(https.enable_http1().wrap_connector(dial));
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_read_timeout(Some(SILENCE_TIMEOUT));
    connector.set_write_timeout(config.write_timeout);
    let pool = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector);
    let service = Decompression::new(pool).gzip(!config.disable_compression);
    Ok(Client::new(service, ""))
}

async fn dial(
    server: http::Uri,
    proxy: Option<Intercept>,
    tls: ClientConfig,
) -> Result<MaybeHttpsStream<TokioIo<TcpStream>>, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = proxy else {
        return Ok(tcp.oneshot(server).await?.into());
    };
    if matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h")) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return Ok(socks.oneshot(server).await?.into());
    }
    let mut tunnel = Tunnel::new(
        proxy.uri().clone(),
        hyper_rustls::HttpsConnector::from((tcp, tls)),
    );
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    Ok(tunnel.oneshot(server).await?)
}
