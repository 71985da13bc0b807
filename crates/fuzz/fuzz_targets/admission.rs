//! The body of an admission request. The names in it go into the API's paths.
#![no_main]

use winddown_controller::{Decision, Review};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(review) = Review::parse(body) else {
        return;
    };
    assert_eq!(
        review.answer(&Decision::InTurn)["response"]["allowed"],
        true
    );
    for name in review
        .eviction
        .iter()
        .flat_map(|it| [&it.namespace, &it.name])
    {
        assert!(
            !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '?', '#', '%', ' '])
        );
    }
});
