//! `winddown extender`

use std::net::SocketAddr;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use winddown_cluster::Connection;
use winddown_core::plan::preemption::Policy;

use crate::Answer;

#[derive(clap::Args)]
pub struct Args {
    /// Take the least important pods, or never break a disruption budget
    #[arg(long, value_parser = policy_parser())]
    policy: Policy,
    /// Where to serve the scheduler, health and metrics, over plain HTTP
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:10282", value_parser = super::controller::address)]
    listen: Box<[SocketAddr]>,
}

pub fn policy_parser() -> impl TypedValueParser<Value = Policy> {
    let named = |name: String| {
        Policy::OF_EXTENDER
            .into_iter()
            .find(|it| it.name() == name)
            .ok_or("unknown policy")
    };
    PossibleValuesParser::new(Policy::OF_EXTENDER.map(Policy::name)).try_map(named)
}

pub fn run(args: Args, connection: &Connection) -> Result<Answer> {
    super::prefer_small_pages();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    runtime.block_on(winddown_controller::extender::run(
        args.policy,
        &args.listen,
        connection,
    ))?;
    Ok(Answer::Yes)
}
