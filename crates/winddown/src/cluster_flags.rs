//! kubectl's flags for finding the cluster and logging in.

use std::path::PathBuf;

use anyhow::Result;
use winddown_cluster::Connection;
use winddown_core::model::duration::GoDuration;

use crate::switch::Switch;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig cluster
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    cluster: Option<String>,
    /// The kubeconfig user
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    user: Option<String>,
    /// The API server's address
    #[arg(short, long, global = true, value_name = "URL", hide_short_help = true)]
    server: Option<String>,
    /// The certificates that vouch for the server
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    certificate_authority: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    tls_server_name: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, switch = (), hide_short_help = true)]
    insecure_skip_tls_verify: bool,
    /// A certificate to log in with
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    client_certificate: Option<String>,
    /// That certificate's key
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    client_key: Option<String>,
    /// A bearer token to log in with
    #[arg(long, global = true, value_name = "TOKEN", hide_short_help = true)]
    #[arg(allow_hyphen_values = true)]
    token: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    #[arg(hide_short_help = true)]
    impersonate: Option<String>,
    /// A UID to impersonate
    #[arg(long = "as-uid", global = true, value_name = "UID")]
    #[arg(hide_short_help = true)]
    impersonate_uid: Option<String>,
    /// A group to impersonate; repeats
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    #[arg(hide_short_help = true)]
    impersonate_groups: Vec<String>,
    /// Give up on one request after this long; drain tries an eviction or cordon again
    #[arg(long, global = true, value_name = "DURATION", hide_short_help = true)]
    #[arg(value_parser = seconds_or_duration)]
    request_timeout: Option<GoDuration>,
    /// kubectl takes it; winddown keeps no cache
    #[arg(long = "cache-dir", global = true, hide = true)]
    _cache_dir: Option<String>,
    /// kubectl takes it; winddown logs no requests
    #[arg(short = 'v', long = "v", global = true, hide = true)]
    _verbosity: Option<u32>,
}

/// <https://github.com/kubernetes/client-go/blob/v0.34.3/tools/clientcmd/helpers.go#L28>
fn seconds_or_duration(text: &str) -> Result<GoDuration> {
    let unit = if text.parse::<u64>().is_ok() { "s" } else { "" };
    Ok(format!("{text}{unit}").parse()?)
}

impl From<ClusterFlags> for Connection {
    fn from(flags: ClusterFlags) -> Self {
        let timeout = flags.request_timeout.filter(|it| *it > GoDuration::ZERO);
        Self {
            kubeconfig: flags.kubeconfig,
            context: flags.context,
            cluster: flags.cluster,
            user: flags.user,
            server: flags.server,
            certificate_authority: flags.certificate_authority,
            tls_server_name: flags.tls_server_name,
            insecure_skip_tls_verify: flags.insecure_skip_tls_verify,
            client_certificate: flags.client_certificate,
            client_key: flags.client_key,
            token: flags.token,
            impersonate: flags.impersonate,
            impersonate_uid: flags.impersonate_uid,
            impersonate_groups: flags.impersonate_groups,
            request_timeout: timeout.map(GoDuration::unsigned),
        }
    }
}

/// The words that run kubectl against the same cluster, less the token.
pub fn kubectl(connection: &Connection) -> Vec<String> {
    let kubeconfig = connection
        .kubeconfig
        .as_ref()
        .map(|it| it.display().to_string());
    let flags = [
        ("--kubeconfig", &kubeconfig),
        ("--context", &connection.context),
        ("--cluster", &connection.cluster),
        ("--user", &connection.user),
        ("--server", &connection.server),
        ("--certificate-authority", &connection.certificate_authority),
        ("--tls-server-name", &connection.tls_server_name),
        ("--client-certificate", &connection.client_certificate),
        ("--client-key", &connection.client_key),
        ("--as", &connection.impersonate),
        ("--as-uid", &connection.impersonate_uid),
    ];
    let mut words = vec!["kubectl"];
    for (flag, value) in flags {
        words.extend(value.iter().flat_map(|value| [flag, value]));
    }
    for group in &connection.impersonate_groups {
        words.extend(["--as-group", group]);
    }
    if connection.insecure_skip_tls_verify {
        words.push("--insecure-skip-tls-verify");
    }
    words.into_iter().map(String::from).collect()
}
