use super::{manifests::*, verdict};
use crate::support::*;

const BOTH: &str = "error critical-pods-get-no-time, warning grace-cut-short";

fn faulty() -> Folder {
    Folder::with([(
        "in.yaml",
        kubelet("shutdownGracePeriod: 60s") + &web("2", &grace(300)),
    )])
}

#[test]
fn flags_choose_rules_and_win_over_the_settings_file() {
    let folder = faulty();
    let check = |flags| verdict(&folder.winddown(&format!("check -f in.yaml -o json {flags}")));
    assert_eq!(check(""), BOTH);
    assert_eq!(
        check("--ignore critical-pods-get-no-time"),
        "warning grace-cut-short"
    );
    folder.write("winddown.toml", "ignore = ['grace-cut-short']");
    assert_eq!(check(""), "error critical-pods-get-no-time");
    assert_eq!(
        check("--select grace-cut-short,budgets-overlap"),
        "warning grace-cut-short"
    );
}

#[test]
fn a_mistyped_rule_or_setting_is_refused() {
    let folder = faulty();
    folder
        .winddown("check -f in.yaml --ignore grace-cut")
        .assert_refused(&["grace-cut-short"]);
    folder
        .winddown("explain budget-overlap")
        .assert_refused(&["budgets-overlap"]);
    folder.write("winddown.toml", "\nignored = []");
    folder
        .winddown("check -f in.yaml")
        .assert_refused(&["winddown.toml:2", "ignored"]);
}

#[test]
fn an_annotation_silences_a_rule_for_one_workload() {
    let annotated = web("2", &grace(300)).replace(
        "{name: web}",
        "{name: web, annotations: {winddown/ignore: 'grace-cut-short, typo'}}",
    );
    let folder = Folder::with([(
        "in.yaml",
        kubelet(SOUND) + &annotated + &workload("Deployment", "db", "2", &grace(90)),
    )]);
    let report = folder.winddown("check -f in.yaml -o json").json();
    assert_eq!(
        report["findings"][0]["objects"],
        serde_json::json!(["Deployment/default/db"])
    );
    assert!(report["assumptions"].to_string().contains("typo"));
}

#[test]
fn a_missing_input_is_said_once_and_the_text_shows_the_line() {
    let text = faulty().winddown("check -f in.yaml").stdout;
    assert_eq!(text.matches("No budgets").count(), 1, "{text}");
    assert!(
        text.contains("in.yaml:4") && text.contains("| shutdownGracePeriod: 60s"),
        "{text}"
    );
}

#[test]
fn explain_knows_the_classes_of_blockers() {
    assert!(
        winddown("explain needs-room")
            .stdout
            .starts_with("needs-room (blocks a drain)\nA replacement fits nowhere")
    );
    assert!(
        winddown("explain transient")
            .stdout
            .starts_with("transient (delays a drain)")
    );
}

#[test]
fn the_rule_page_is_what_explain_prints() {
    let page = std::fs::read_to_string(repository().join("docs/rules.md")).unwrap();
    assert!(
        page == winddown("explain --markdown").stdout,
        "run: winddown explain --markdown > docs/rules.md"
    );
    assert!(
        winddown("explain eviction-grace-zero")
            .stdout
            .contains("\n    evictionMaxPodGracePeriod: 60\n")
    );
}
