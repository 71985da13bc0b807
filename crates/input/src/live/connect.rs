//! Finds the cluster as kubectl does.

use std::{path::PathBuf, time::Duration};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::fault::describe;
use crate::InputError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    /// A user to impersonate, and the user's groups.
    pub impersonate: Option<String>,
    pub impersonate_groups: Vec<String>,
}

impl Connection {
    /// The named kubeconfig, else `KUBECONFIG`, else `~/.kube/config`, else the pod's own service account.
    pub async fn config(&self) -> Result<Config, InputError> {
        let options =
            KubeConfigOptions { context: self.context.clone(), cluster: self.cluster.clone(), user: self.user.clone() };
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let mut config = match (file, &self.kubeconfig) {
            (Ok(file), _) => Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?,
            (Err(fault @ (KubeconfigError::FindPath | KubeconfigError::ReadConfig(..))), None) => {
                let hint = "give a kubeconfig, read files with -f, or try --example single-node";
                Config::incluster().map_err(|_| InputError::new(format!("no cluster to read ({fault}); {hint}")))?
            }
            (Err(fault), _) => return Err(unusable(fault)),
        };
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        if let Some(user) = &self.impersonate {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        Ok(config)
    }

    /// A client for reading, which waits out throttling by itself.
    pub async fn client(&self) -> Result<Client, InputError> {
        let config = self.config().await?;
        let server = config.cluster_url.to_string();
        Client::try_from(config).map_err(|fault| InputError::about(server, describe(&fault)))
    }
}

fn unusable(fault: KubeconfigError) -> InputError {
    InputError::new(format!("cannot use the kubeconfig: {fault}"))
}
