//! A fix spliced into any text. Making it again changes nothing.
#![no_main]

use serde_json::json;
use winddown_core::rules::Change;
use winddown_edit::splice;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let changes = [
        ("spec/priority", Change::Set(json!(7))),
        ("shutdownGracePeriod", Change::Set(json!("30s"))),
        (
            "evictionHard",
            Change::Set(json!({"memory.available": "100Mi", "nodefs.available": "10%"})),
        ),
        ("kind", Change::Rename("sort")),
    ];
    for (path, change) in changes {
        let steps: Vec<String> = path.split('/').map(Into::into).collect();
        if let (Some(edited), Change::Set(_)) =
            (splice(text, 0..text.len(), &steps, &change), &change)
        {
            assert_eq!(
                splice(&edited, 0..edited.len(), &steps, &change).as_ref(),
                Some(&edited)
            );
        }
    }
});
