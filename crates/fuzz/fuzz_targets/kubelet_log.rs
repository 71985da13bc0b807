//! A kubelet's log or the agent's record, from bytes to the printed replay.
#![no_main]

use winddown_core::{
    model::Source,
    plan::observed::{Context, replay},
};
use winddown_input::logs::Logs;
use winddown_report::Page;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut logs = Logs::default();
    if logs.read(Source::default(), bytes).is_ok() {
        winddown_report::replay::write(
            &mut Page::default(),
            &replay(
                &logs.log_files,
                Context::default(),
                winddown_core::rules::for_shutdown,
            ),
        );
    }
});
