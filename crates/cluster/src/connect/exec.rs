//! Runs a credential plugin.
//! <https://github.com/kubernetes/client-go/blob/v0.34.3/plugin/pkg/client/auth/exec/exec.go#L413>

use std::{
    io::{self, IsTerminal},
    process::{Command, Stdio},
};

use anyhow::{Result, anyhow, bail, ensure};
use kube::config::{
    ExecConfig,
    ExecInteractiveMode::{Always, Never},
};
use serde_json::{Value, json};

use super::{
    login::{Credentials, header},
    tls::Identity,
};

pub fn run(plugin: &ExecConfig) -> Result<Credentials> {
    let (Some(name), Some(version)) = (&plugin.command, &plugin.api_version) else {
        bail!("exec needs a command and an apiVersion");
    };
    let interactive = plugin.interactive_mode != Some(Never) && io::stdin().is_terminal();
    ensure!(
        interactive || plugin.interactive_mode != Some(Always),
        "{name} needs a terminal"
    );
    let mut request = json!({"apiVersion": version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten();
    let hint = plugin.install_hint.iter().map(|hint| format!("\n{hint}"));
    let stdin = interactive.then(Stdio::inherit);
    let output = Command::new(name)
        .args(plugin.args.iter().flatten())
        .envs(variables.filter_map(|it| it.get("name").zip(it.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(stdin.unwrap_or_else(Stdio::null))
        .stderr(Stdio::inherit())
        .output()
        .map_err(|fault| anyhow!("cannot run {name}: {fault}{}", String::from_iter(hint)))?;
    let status = output.status;
    ensure!(status.success(), "{name} ended with {status}");

    // The parser's complaint would quote the token.
    let answer: Value = serde_saphyr::from_slice(&output.stdout).unwrap_or_default();
    ensure!(
        answer["apiVersion"] == *version,
        "{name} printed no ExecCredential of {version}"
    );
    let field = |key| answer["status"][key].as_str().filter(|it| !it.is_empty());
    let token = field("token");
    let (chain, key) = (field("clientCertificateData"), field("clientKeyData"));
    ensure!(
        chain.is_some() == key.is_some() && token.or(key).is_some(),
        "{name} must print a token, or a certificate with its key"
    );
    Ok(Credentials {
        authorization: token.map(|it| header("Bearer", it)).transpose()?,
        identity: chain
            .zip(key)
            .map(|(chain, key)| Identity(chain.into(), key.into())),
        expires: field("expirationTimestamp").map(str::parse).transpose()?,
    })
}
