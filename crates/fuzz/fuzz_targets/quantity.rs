//! Quantities and durations, which print as something that reads back the same.
#![no_main]

use winddown_core::model::{Quantity, duration::GoDuration};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(quantity) = text.parse::<Quantity>() {
        let again: Quantity = quantity.to_string().parse().unwrap();
        assert_eq!(again.millis(), quantity.millis());
        assert!(quantity <= Quantity::ZERO || (quantity + quantity).units() >= quantity.units());
    }
    if let Ok(duration) = text.parse::<GoDuration>() {
        assert_eq!(
            duration.to_string().parse::<GoDuration>().unwrap(),
            duration
        );
    }
});
