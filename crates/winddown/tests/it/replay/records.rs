//! The node agent's records. Every later release must read `record-format-1.json` as it is.

use super::*;

const RECORD: &str = include_str!("../../stored/record-format-1.json");

#[test]
fn a_record_shows_planned_beside_observed() {
    let replay = replay(RECORD);
    let episode = &replay["nodes"][0];
    assert_eq!(
        [&episode["owner"], &episode["outcome"]],
        ["agent", "deadline"]
    );
    assert_eq!(
        column(episode, "ending")[0],
        json!({"shop/web": "exited", "shop/postgres-0": "killed"})
    );
    let server = &episode["phases"][1]["pods"][0];
    assert_eq!(
        (
            &server["startSeconds"],
            &server["predicted"]["startSeconds"]
        ),
        (&json!(40.3), &json!(40))
    );
    assert_eq!(episode["spared"][0]["pod"], "kube-system/etcd-edge-1");
    assert_eq!(rules(&replay), ["grace-cut-short"]);
}

#[test]
fn a_folder_gives_its_good_records_and_names_the_damaged_one() {
    let folder = Folder::with([
        ("all/1.json", RECORD),
        ("all/2.json", &RECORD[..200]),
        ("all/older/3.json", RECORD),
    ]);
    let replay = folder.winddown("replay all -o json").json();
    assert!(
        list(&replay["nodes"]).len() == 2 && assumes(&replay, "2.json"),
        "{replay}"
    );
    folder
        .winddown("replay all/2.json")
        .assert_refused(&["record is damaged"]);
}

#[test]
fn a_later_format_is_refused_by_its_number() {
    run(r#"{"kind": "ShutdownRecord", "formatVersion": 2}"#, "")
        .assert_refused(&["format 2", "upgrade"]);
}
