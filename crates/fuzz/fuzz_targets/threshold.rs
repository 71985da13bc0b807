//! Eviction thresholds, from a kubelet's flags to the levels that a plan compares.
#![no_main]

use winddown_core::model::Source;
use winddown_input::{Loader, Options};

libfuzzer_sys::fuzz_target!(|flags: &str| {
    let mut loader = Loader::default();
    let read = loader.read_source(Source {
        text: Some(format!("kubelet {flags}")),
        ..Source::default()
    });
    let Ok(snapshot) = read.and_then(|()| loader.into_snapshot(&Options::default())) else {
        return;
    };
    for settings in snapshot
        .nodes
        .iter()
        .filter_map(|node| node.kubelet.as_ref())
    {
        for threshold in settings.config.thresholds().unwrap_or_default() {
            assert!(threshold.level.of(i64::MAX) >= 0 && threshold.grace_period.seconds() >= 0);
        }
    }
});
