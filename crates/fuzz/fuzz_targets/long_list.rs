//! A JSON list that is read in parts, which must give what it gives when it is read whole.
#![no_main]

use winddown_input::Loader;

const PART_BYTES: usize = 50;

fn outcome(loader: Loader) -> String {
    format!("{:?}", loader.into_snapshot(&Default::default()))
}

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json).unwrap();
    let (mut in_parts, mut whole) = (Loader::default(), Loader::default());
    if in_parts.read_in_parts(file.path(), PART_BYTES).is_some() {
        whole.read_file(file.path()).unwrap();
        assert_eq!(outcome(in_parts), outcome(whole));
    }
});
