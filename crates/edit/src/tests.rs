use std::{fs, sync::Arc};

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use winddown_core::{
    model::Origin,
    rules::{Change, Edit, Subject},
};

use crate::{
    Draft, WriteError,
    splice::{read, splice},
};

fn changed(text: &str, pointer: &str, change: Change) -> Option<String> {
    splice(
        text,
        0..text.len(),
        &Origin::default().at(pointer).steps().collect::<Vec<_>>(),
        &change,
    )
}

fn set(text: &str, pointer: &str, value: Value) -> String {
    changed(text, pointer, Change::Set(value)).unwrap()
}

#[test]
fn a_new_key_follows_the_one_that_it_resembles() {
    let text = "spec:\n    priorityClassName: x  # why\n    hostNetwork: true\n";
    assert_eq!(
        set(text, "/spec/priority", json!(7)),
        text.replace("why\n", "why\n    priority: 7\n")
    );
}

#[test]
fn a_replaced_value_keeps_its_quotes_and_comment() {
    assert_eq!(
        set("a: '0s' # off\nb: \"1\"\n", "/a", json!("30s")),
        "a: '30s' # off\nb: \"1\"\n"
    );
    assert_eq!(
        set("a: # none\nb: 1\n", "/a", json!("30s")),
        "a: 30s # none\nb: 1\n"
    );
    assert_eq!(set("a: x", "/a", json!("true")), "a: \"true\"");
}

#[test]
fn missing_maps_are_made_and_existing_ones_filled() {
    assert_eq!(
        set("m:\n  k: 1\n", "/m/extra/a", json!(2)),
        "m:\n  k: 1\n  extra:\n    a: 2\n"
    );
    assert_eq!(set("m: {}\n", "/m/a", json!("5%")), "m: {a: 5%}\n");
    assert_eq!(
        set("m:\n  a: '1'\n", "/m", json!({"a": "1", "b": "5%"})),
        "m:\n  a: '1'\n  b: 5%\n"
    );
    assert_eq!(
        set("- l:\n  - 1\n", "/0/a", json!(2)),
        "- a: 2\n  l:\n  - 1\n"
    );
}

#[test]
fn a_key_is_renamed_in_place() {
    assert_eq!(
        changed("{\"aa\": [1]}", "/aa", Change::Rename("b")).unwrap(),
        "{\"b\": [1]}"
    );
}

#[test]
fn an_edit_that_an_alias_would_repeat_is_refused() {
    let text = "a: &shared\n  x: 1\nb: *shared\n";
    assert_eq!(changed(text, "/a/y", Change::Set(json!(2))), None);
    assert_eq!(changed(text, "/b/y", Change::Set(json!(2))), None);
}

fn draft_of(path: &std::path::Path) -> Draft {
    let source = Arc::new(winddown_input::read_text(path).unwrap());
    let origin = Origin {
        range: 0..source.text.as_ref().unwrap().len(),
        source: source.clone(),
        ..Origin::default()
    };
    let subject = Subject::Pods {
        family: "".into(),
        kind: "".into(),
        admitted: false,
    };
    let mut draft = Draft::of(&source).unwrap();
    draft
        .apply(&Edit {
            origin,
            path: "/b".into(),
            change: Change::Set(json!(2)),
            subject,
        })
        .unwrap();
    draft
}

#[test]
fn a_file_that_changed_since_it_was_read_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pod.yaml");
    fs::write(&path, "a: 1\n").unwrap();
    let draft = draft_of(&path);
    fs::write(&path, "a: 3\n").unwrap();
    assert!(matches!(draft.write(), Err(WriteError::Changed(_))));
    assert_eq!(fs::read_to_string(&path).unwrap(), "a: 3\n");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn encoding_mode_owner_and_links_stay() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_be_bytes)
                .collect()
        },
    ];
    for encode in encodings {
        let folder = tempfile::tempdir().unwrap();
        let (path, link) = (
            folder.path().join("pod.yaml"),
            folder.path().join("link.yaml"),
        );
        fs::write(&path, encode("a: é\r\n")).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o440)).unwrap();
        // Only root may give a file away.
        _ = chown(&path, Some(1234), Some(5678));
        symlink("pod.yaml", &link).unwrap();
        let marks = || {
            fs::metadata(&path)
                .map(|it| (it.mode(), it.uid(), it.gid()))
                .unwrap()
        };
        let before = marks();
        draft_of(&link).write().unwrap();
        assert_eq!(fs::read(&path).unwrap(), encode("a: é\r\nb: 2\r\n"));
        assert!(marks() == before && link.is_symlink());
    }
}

/// A pod as people lay it out, between two other documents. Gives the text and the pod's bytes.
fn manifest() -> impl Strategy<Value = (String, std::ops::Range<usize>)> {
    let entries = vec![
        "priorityClassName: 'high' # naïve",
        "hostNetwork:   true",
        "# a: comment",
        "",
        "containers:\n- name: a\n  args: [x, \"y\"]",
        "script: |\n  one\n\n  # two",
        "folded: >-\n  one\n  two",
        "plain: one\n  two",
        "quoted: \"one\n  two\"",
        "labels: {a: b,\n  c: d}",
        "empty:",
        "\"名前\": &anchor x",
    ];
    let entries = proptest::sample::subsequence(entries, 0..=12).prop_shuffle();
    (entries, 1..5usize, any::<[bool; 3]>()).prop_map(
        |(entries, depth, [crlf, is_last, is_json])| {
            let lines = entries
                .iter()
                .chain(&["volumes:\n  - {}"])
                .flat_map(|entry| entry.split('\n'));
            let spec: String = lines.map(|line| format!("{:depth$}{line}\n", "")).collect();
            let pod = format!("kind: Pod\nspec: # here\n{spec}");
            let pod = if is_json {
                format!("{:#}\n", read(&pod).unwrap())
            } else {
                pod
            };
            let parts = [
                "spec: {}\n---\n",
                if is_last { pod.trim_end() } else { &pod },
                if is_last { "" } else { "---\nspec: {}\n" },
            ];
            let [head, pod, tail] =
                parts.map(|part| part.replace('\n', if crlf { "\r\n" } else { "\n" }));
            (
                format!("{head}{pod}{tail}"),
                head.len()..head.len() + pod.len(),
            )
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_new_key_is_one_added_line_and_a_second_run_changes_nothing((text, range) in manifest(), number: i32) {
        let (steps, change) = (["spec".to_owned(), "priority".to_owned()], Change::Set(json!(number)));
        let edited = splice(&text, range.clone(), &steps, &change).unwrap();
        let (added, kept): (Vec<_>, Vec<_>) = edited.split_inclusive('\n').partition(|line| line.contains(&format!(": {number}")));
        prop_assert_eq!(kept.concat(), &*text);
        prop_assert_eq!(added.len(), 1);
        prop_assert_eq!(added[0].ends_with("\r\n"), text.contains('\r'));
        let range = range.start..range.end + added[0].len();
        prop_assert_eq!(&read(&edited[range.clone()]).unwrap()["spec"]["priority"], number);
        prop_assert_eq!(splice(&edited, range, &steps, &change).unwrap(), edited);
    }

    #[test]
    fn a_new_value_changes_one_line_whatever_it_holds((text, range) in manifest(), value in "[ -~é]{1,12}") {
        let edited = splice(&text, range.clone(), &["kind".to_owned()], &Change::Set(json!(value))).unwrap();
        let pairs = text.split_inclusive('\n').zip(edited.split_inclusive('\n'));
        prop_assert_eq!(pairs.filter(|(old, new)| old != new).count(), 1);
        prop_assert_eq!(&read(&edited[range.start..]).unwrap()["kind"], &json!(value));
    }
}
