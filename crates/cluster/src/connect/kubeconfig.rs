//! Merges the kubeconfigs and the flags into one server and one user.
//! <https://github.com/kubernetes/client-go/blob/v0.34.3/tools/clientcmd/client_config.go#L172>

use std::{env, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::{
    Config,
    config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig, KubeconfigError},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Connection, proxy, tls};

const NO_CLUSTER: &str = "no cluster to read, for lack of a kubeconfig with a current context; \
    give one with --kubeconfig, read files with -f, or try --example single-node";

const PATH_FIELDS: [&str; 4] = [
    "certificate-authority",
    "client-certificate",
    "client-key",
    "tokenFile",
];

pub struct Target {
    pub config: Config,
    /// The first file that has the user, and the user's name.
    pub user_entry: Option<(PathBuf, String)>,
}

impl Connection {
    pub(super) fn target(&self) -> Result<Target> {
        let (mut all, mut user_entries) = (Kubeconfig::default(), Vec::new());
        for file in self.files() {
            let mut next = Kubeconfig::read_from(&file)
                .map_err(without_secrets)
                .with_context(|| format!("cannot use the kubeconfig {}", file.display()))?;
            next.current_context = given(&next.current_context);
            let names = next.auth_infos.iter().map(|it| it.name.clone());
            user_entries.extend(names.map(|name| (file.clone(), name)));
            all = all.merge(next)?;
        }
        let contexts = all.contexts.into_iter().map(|it| (it.name, it.context));
        let clusters = all.clusters.into_iter().map(|it| (it.name, it.cluster));
        let users = all.auth_infos.into_iter().map(|it| (it.name, it.auth_info));
        let current = given(&self.context).or(all.current_context);
        let (_, context) = choose("context", contexts, &current, None)?;
        let (_, cluster) = choose("cluster", clusters, &self.cluster, Some(context.cluster))?;
        let (name, user) = choose("user", users, &self.user, context.user)?;
        let (cluster, user) = (self.override_cluster(cluster)?, self.override_user(user)?);

        let mut config = if cluster.server.is_some() {
            let mut config = server_config(&cluster, user)?;
            config.default_namespace = given(&context.namespace).unwrap_or("default".into());
            config
        } else {
            let is_chosen = current.is_some() || self.cluster.is_some() || self.user.is_some();
            let own = Config::incluster().ok().filter(|_| !is_chosen);
            let mut config = own.context(NO_CLUSTER)?;
            let token_file = config.auth_info.token_file.filter(|_| user.token.is_none());
            config.auth_info = AuthInfo { token_file, ..user };
            let authority = cluster.certificate_authority.map(PathBuf::from);
            config.root_cert_file = authority.or(config.root_cert_file);
            config
        };
        config.disable_compression = cluster.disable_compression == Some(true);
        let user_entry = user_entries.into_iter().find(|(_, it)| *it == name);
        Ok(Target { config, user_entry })
    }

    /// Only a file that is named by the flag has to exist.
    fn files(&self) -> Vec<PathBuf> {
        let mut files = match (&self.kubeconfig, env::var_os("KUBECONFIG")) {
            (Some(file), _) => return vec![file.clone()],
            (_, Some(list)) if !list.is_empty() => env::split_paths(&list).collect(),
            _ => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        };
        files.retain(|file| file.try_exists().unwrap_or(true));
        files
    }

    /// <https://github.com/kubernetes/client-go/blob/v0.34.3/tools/clientcmd/client_config.go#L542>
    fn override_cluster(&self, mut cluster: Cluster) -> Result<Cluster> {
        if self.insecure_skip_tls_verify || given(&self.certificate_authority).is_some() {
            cluster.insecure_skip_tls_verify = Some(self.insecure_skip_tls_verify);
            cluster.certificate_authority = None;
            cluster.certificate_authority_data = None;
        }
        if given(&self.server).is_some() {
            cluster.tls_server_name = None;
        }
        let flags = json!({
            "server": self.server, "certificate-authority": self.certificate_authority,
            "tls-server-name": self.tls_server_name,
        });
        overlay(cluster, flags)
    }

    /// <https://github.com/kubernetes/client-go/blob/v0.34.3/tools/clientcmd/validation.go#L263>
    fn override_user(&self, user: AuthInfo) -> Result<AuthInfo> {
        let flags = json!({
            "client-certificate": self.client_certificate, "client-key": self.client_key,
            "token": self.token,
            "as": self.impersonate, "as-uid": self.impersonate_uid, "as-groups": self.impersonate_groups,
        });
        let user = overlay(user, flags)?;
        ensure!(
            user.client_certificate.is_none() || user.client_certificate_data.is_none(),
            "give a client certificate as a file or as data, but not both"
        );
        ensure!(
            user.client_key.is_none() || user.client_key_data.is_none(),
            "give a client key as a file or as data, but not both"
        );
        let has_details = user.impersonate_uid.is_some()
            || user.impersonate_groups.is_some()
            || user.impersonate_user_extra.is_some();
        ensure!(
            user.impersonate.is_some() || !has_details,
            "a group, UID or extra field to impersonate needs a user too; add --as"
        );
        Ok(user)
    }
}

/// The parser's complaint quotes the file, tokens and all.
pub fn without_secrets(fault: KubeconfigError) -> anyhow::Error {
    match fault {
        KubeconfigError::Parse(fault) => match fault.location() {
            Some(place) => anyhow!("line {} is not valid", place.line()),
            None => anyhow!("it is not valid"),
        },
        KubeconfigError::ReadConfig(fault, _) => fault.into(),
        fault => fault.into(),
    }
}

pub fn server_config(cluster: &Cluster, mut user: AuthInfo) -> Result<Config> {
    let details = ExecAuthCluster::try_from(cluster)?;
    // Even beside a certificate authority, no scheme means `http`: kubectl decides that first.
    let url = proxy::with_scheme(cluster.server.as_deref().unwrap_or_default());
    let mut config = Config::new(url.parse().context("the server is no URL")?);
    config.proxy_url = proxy::choose(&config.cluster_url, &cluster.proxy_url)?;
    // Credentials never travel in clear.
    // <https://github.com/kubernetes/client-go/blob/v0.34.3/tools/clientcmd/client_config.go#L231>
    if config.cluster_url.scheme_str() != Some("https") {
        config.auth_info.impersonate = user.impersonate;
        config.auth_info.impersonate_uid = user.impersonate_uid;
        config.auth_info.impersonate_groups = user.impersonate_groups;
        config.auth_info.impersonate_user_extra = user.impersonate_user_extra;
        return Ok(config);
    }
    config.tls_server_name = cluster.tls_server_name.clone();
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    if let Some(pem) = &details.certificate_authority_data {
        // <https://github.com/kubernetes/client-go/blob/v0.34.3/transport/transport.go#L77>
        ensure!(
            !config.accept_invalid_certs,
            "give a certificate authority or insecure-skip-tls-verify, but not both"
        );
        let roots = tls::certificates(pem).context("cannot use the certificate authority")?;
        config.root_cert = Some(roots.iter().map(|it| it.to_vec()).collect());
    }
    if let Some(exec) = user.exec.as_mut().filter(|it| it.provide_cluster_info) {
        exec.cluster = Some(details);
    }
    config.auth_info = user;
    Ok(config)
}

/// The entry that is `required`, else the `usual` one, which may be missing.
fn choose<T: Default>(
    kind: &str,
    mut entries: impl Iterator<Item = (String, Option<T>)>,
    required: &Option<String>,
    usual: Option<String>,
) -> Result<(String, T)> {
    let name = given(required).or(usual).unwrap_or_default();
    match entries.find(|entry| entry.0 == name) {
        None if given(required).is_some() => bail!("the kubeconfig has no {kind} {name:?}"),
        entry => Ok((name, entry.and_then(|it| it.1).unwrap_or_default())),
    }
}

/// Lays the flags over an entry. As in Go, an empty value is one that is not set.
pub fn overlay<T: Serialize + DeserializeOwned>(entry: T, flags: Value) -> Result<T> {
    let is_empty = |key: &str, value: &Value| {
        // kube has turned an empty path into that of the kubeconfig's folder.
        let is_folder = PATH_FIELDS.contains(&key) && value.as_str().unwrap_or("").ends_with('/');
        is_folder || [json!(null), json!(""), json!([]), json!({})].contains(value)
    };
    let layers = [json!(entry), flags];
    let fields = layers.iter().filter_map(Value::as_object).flatten();
    let set = fields.filter(|(key, value)| !is_empty(key, value));
    let merged = set.map(|(key, value)| (key, value.clone())).collect();
    Ok(serde_json::from_value(merged)?)
}

fn given(text: &Option<String>) -> Option<String> {
    text.clone().filter(|text| !text.is_empty())
}
