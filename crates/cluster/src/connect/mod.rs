//! Finds the cluster as kubectl does.

use std::{env, path::PathBuf, time::Duration};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use winddown_input::InputError;

use crate::{Cluster, error::describe};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than any watch or list lasts. kube sets none, and would wait for ever on a connection
/// that died in a list.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(90);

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
    /// The client retries nothing: kube would otherwise sit out a budget's 429 in silence, for
    /// minutes.
    pub async fn connect(&self) -> Result<Cluster, InputError> {
        let mut config = self.config().await?;
        (config.default_retry, config.read_timeout) = (false, Some(SILENCE_TIMEOUT));
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config)
            .map_err(|fault| InputError::about(server, describe(&fault)))?;
        Ok(Cluster::new(client))
    }

    /// The named kubeconfig, else `KUBECONFIG`, else `~/.kube/config`, else the pod's own service
    /// account.
    async fn config(&self) -> Result<Config, InputError> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            cluster: self.cluster.clone(),
            user: self.user.clone(),
        };
        let file = self
            .kubeconfig
            .as_ref()
            .map_or_else(usual_kubeconfig, |path| {
                Kubeconfig::read_from(path).map(Some)
            });
        let mut config = match file.map_err(unusable)? {
            Some(file) => Config::from_custom_kubeconfig(file, &options)
                .await
                .map_err(unusable)?,
            None => {
                let is_chosen = options.context.is_some()
                    || options.cluster.is_some()
                    || options.user.is_some();
                let hint =
                    "give one with --kubeconfig, read files with -f, or try --example single-node";
                let missing = || {
                    InputError::new(format!(
                        "no cluster to read, for lack of a kubeconfig; {hint}"
                    ))
                };
                Config::incluster()
                    .ok()
                    .filter(|_| !is_chosen)
                    .ok_or_else(missing)?
            }
        };
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        if let Some(user) = &self.impersonate {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        Ok(config)
    }
}

/// kubectl passes over the files in `KUBECONFIG` that do not exist, where kube would fail.
fn usual_kubeconfig() -> Result<Option<Kubeconfig>, KubeconfigError> {
    let paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir()
            .iter()
            .map(|home| home.join(".kube/config"))
            .collect(),
    };
    let mut present = paths
        .into_iter()
        .filter(|path| path.try_exists().unwrap_or(true));
    present.try_fold(None::<Kubeconfig>, |all, path| {
        all.unwrap_or_default()
            .merge(Kubeconfig::read_from(path)?)
            .map(Some)
    })
}

fn unusable(fault: KubeconfigError) -> InputError {
    InputError::new(format!("cannot use the kubeconfig: {fault}"))
}
