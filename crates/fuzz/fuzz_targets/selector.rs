//! Label selectors as typed after `-l`.
#![no_main]

use winddown_core::model::Selector;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(selector) = text.parse::<Selector>() {
        assert_eq!(selector.to_string().parse(), Ok(selector.clone()));
        selector.matches(
            &[("app", "web".into()), ("size", "3".into())]
                .into_iter()
                .collect(),
        );
    }
});
