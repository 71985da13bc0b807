//! Finds the cluster and logs in as kubectl does.

mod exec;
mod kubeconfig;
mod login;
mod oidc;
mod p521;
mod proxy;
mod tls;
mod transport;

use std::{path::PathBuf, time::Duration};

use winddown_input::InputError;

use crate::Cluster;

/// kubectl's connection flags. Not `Debug`, since it holds a token.
#[derive(Clone, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub server: Option<String>,
    pub certificate_authority: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub token: Option<String>,
    pub impersonate: Option<String>,
    pub impersonate_uid: Option<String>,
    pub impersonate_groups: Vec<String>,
    pub request_timeout: Option<Duration>,
}

impl Connection {
    /// The client retries nothing: kube would otherwise sit out a budget's 429 in silence, for
    /// minutes.
    pub async fn connect(&self) -> Result<Cluster, InputError> {
        let client = async { login::client(self.target()?, self.request_timeout).await }.await;
        let cluster = Cluster::new(client.map_err(|fault| InputError::new(format!("{fault:#}")))?);
        Ok(match self.request_timeout {
            Some(timeout) => cluster.with_timeout(timeout),
            None => cluster,
        })
    }
}
