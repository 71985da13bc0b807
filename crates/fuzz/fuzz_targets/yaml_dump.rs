//! The short cut through a dump's YAML, which must agree with the full parser.
#![no_main]

use serde_json::Value;
use winddown_input::{dump_to_json, parse_yaml};

libfuzzer_sys::fuzz_target!(|yaml: &str| {
    if let (Some(json), Ok(value)) = (dump_to_json(yaml), parse_yaml(yaml)) {
        assert_eq!(
            json.parse::<Value>().unwrap(),
            value.to_string().parse::<Value>().unwrap()
        );
    }
});
