//! Chooses the proxy as Go does.
//! <https://github.com/golang/net/blob/094d4385b4862d82e1922eed028a3b6bf83662d3/http/httpproxy/proxy.go>

use std::{env, net::IpAddr};

use anyhow::{Context, Result};
use http::Uri;
use ipnet::IpNet;

/// The kubeconfig's own proxy holds whatever the environment says.
pub fn choose(server: &Uri, proxy_url: &Option<String>) -> Result<Option<Uri>> {
    let variable = |name: &str| {
        let names = [name.to_uppercase(), name.to_owned()];
        names.iter().flat_map(env::var).find(|it| !it.is_empty())
    };
    let usual = variable(&format!("{}_proxy", server.scheme_str().unwrap_or("http")))
        .filter(|_| !is_exempt(server, &variable("no_proxy").unwrap_or_default()));
    let proxy = proxy_url
        .clone()
        .or(usual)
        .map(|it| with_scheme(&it).parse());
    proxy.transpose().context("the proxy is no URL")
}

pub fn with_scheme(address: &str) -> String {
    if address.contains("://") {
        return address.into();
    }
    format!("http://{address}")
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().to_lowercase();
    let address = |text: &str| text.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let is_secure = server.scheme_str() == Some("https");
    let usual_port = if is_secure { 443 } else { 80 };
    let port = format!(":{}", server.port_u16().unwrap_or(usual_port));
    let covers = |entry: &str| {
        let name = entry.strip_suffix(&port).unwrap_or(entry);
        let domain = name.strip_prefix("*.").or(name.strip_prefix('.'));
        match (address(&host), entry.parse::<IpNet>()) {
            _ if entry == "*" => true,
            (Some(ip), Ok(network)) => network.contains(&ip),
            (Some(ip), _) => address(name) == Some(ip),
            _ => host == name || host.ends_with(&format!(".{}", domain.unwrap_or(name))),
        }
    };
    let no_proxy = no_proxy.to_lowercase();
    let mut entries = no_proxy.split(',').map(str::trim);
    host == "localhost"
        || address(&host).is_some_and(|ip| ip.is_loopback())
        || entries.any(|entry| !entry.is_empty() && covers(entry))
}
