//! `winddown agent`

use std::{env, path::PathBuf};

use anyhow::Result;
use winddown_agent::install::{self, Wishes};
use winddown_cluster::Connection;
use winddown_core::plan::agent::AgentConfig;

use super::agent_setup;
use crate::Answer;

#[derive(clap::Args)]
pub struct Args {
    /// The agent's configuration, with the kubelet's field names [default with --install: /etc/winddown/agent.yaml]
    #[arg(long, value_name = "FILE", required_unless_present = "setup")]
    config: Option<PathBuf>,
    /// Set the agent up as a systemd service on this node, and start it
    #[arg(long, group = "setup")]
    install: bool,
    /// Stop the service, and remove what --install has written
    #[arg(long, group = "setup")]
    uninstall: bool,
    /// Show what --install or --uninstall would do; changes nothing
    #[arg(long, requires = "setup")]
    dry_run: bool,
    /// This machine's Node [default: the name that the kubelet is given, or else the host's]
    #[arg(long, value_name = "NAME")]
    node_name: Option<String>,
    /// The kubelet's manifest folder [default: the running kubelet's]
    #[arg(long, value_name = "DIR")]
    static_pods: Option<PathBuf>,
    /// The container runtime's socket [default: the running kubelet's]
    #[arg(long, value_name = "URL")]
    container_runtime_endpoint: Option<String>,
    /// Let the kubelet go on and clear the node's mark after an agent has died, then exit
    #[arg(long, conflicts_with = "setup")]
    undo: bool,
}

impl Args {
    fn config_path(&self) -> PathBuf {
        self.config
            .clone()
            .unwrap_or("/etc/winddown/agent.yaml".into())
    }
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    if args.uninstall {
        return agent_setup::uninstall(args.dry_run);
    } else if args.install {
        let config = args.config_path();
        let wishes = Wishes {
            node_name: args.node_name.map(Into::into),
            static_pod_path: args.static_pods,
            container_runtime_endpoint: args.container_runtime_endpoint.map(Into::into),
        };
        return agent_setup::install(install::prepare(&config, wishes, connection)?, args.dry_run);
    }
    let (undoes, settings) = (args.undo, settings(args, connection));
    if undoes {
        winddown_agent::undo(settings)?;
    } else {
        let (config, connection) = settings?;
        winddown_agent::run(config, connection)?;
    }
    Ok(Answer::Yes)
}

/// Flags win over the file, and the file over `KUBECONFIG`.
fn settings(args: Args, connection: &Connection) -> Result<(AgentConfig, Connection)> {
    let mut config = winddown_agent::config::read(&args.config_path())?;
    config.node_name = args.node_name.map(Into::into).or(config.node_name);
    config.static_pod_path = args.static_pods.or(config.static_pod_path);
    config.container_runtime_endpoint = args
        .container_runtime_endpoint
        .map(Into::into)
        .or(config.container_runtime_endpoint);
    let from_environment =
        || env::split_paths(&env::var_os("KUBECONFIG")?).find(|file| file.is_file());
    let kubeconfig = connection
        .kubeconfig
        .clone()
        .or(config.kubeconfig.clone())
        .or_else(from_environment);
    Ok((
        config,
        Connection {
            kubeconfig,
            ..connection.clone()
        },
    ))
}
