//! The log: lines of JSON on standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

pub fn start() {
    // A library's debug lines can hold Secrets, and its warnings repeat ours.
    let ours = Targets::new().with_target("winddown", LevelFilter::INFO);
    let log = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false);
    tracing_subscriber::registry()
        .with(log.with_writer(std::io::stderr))
        .with(ours)
        .init();
}
