//! Findings as a SARIF 2.1.0 log, for code scanning.

use std::{collections::BTreeSet, path::Path};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use winddown_core::{
    model::Origin,
    plan::drain::BlockerClass,
    rules::{Finding, Rule},
};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
/// Of the places and of the objects of one finding. Code scanning refuses a result with more than
/// 1,000.
const MOST_LOCATIONS: usize = 100;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Files below `working_folder` get relative URIs, which code scanning joins to the repository's
/// root.
pub fn log(findings: &[Finding], assumptions: &[String], working_folder: &Path) -> Value {
    let rules = Vec::from_iter(BTreeSet::from_iter(
        findings.iter().map(|finding| finding.rule),
    ));
    let results = findings.iter().map(|it| {
        result(
            it,
            rules.partition_point(|rule| *rule < it.rule),
            working_folder,
        )
    });
    let notes = assumptions
        .iter()
        .map(|text| json!({"level": "note", "message": {"text": text}}));
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "winddown",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(rules.iter().map(|name| rule(name))),
            }},
            "columnKind": "unicodeCodePoints",
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": Vec::from_iter(notes)}],
            "results": Vec::from_iter(results),
        }],
    })
}

fn rule(name: &str) -> Value {
    let Ok(rule) = Rule::named(name) else {
        let class = BlockerClass::ALL.iter().find(|it| it.name() == name);
        let meaning = class.map_or("It is unknown whether the drain ends", |it| it.meaning());
        return json!({"id": name, "shortDescription": {"text": meaning}});
    };
    json!({
        "id": name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.explanation.split("\n\n").next().unwrap_or(rule.summary)},
        "help": {"text": rule.explanation, "markdown": rule.explanation},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": [rule.area]},
    })
}

fn result(finding: &Finding, rule_index: usize, working_folder: &Path) -> Value {
    let mut places = finding
        .places
        .iter()
        .take(MOST_LOCATIONS)
        .map(|place| physical_location(place, working_folder));
    // Code scanning refuses a result without a physical location, so an object that is in no file
    // stands for one.
    let first = places.next().unwrap_or_else(|| {
        let name = finding.objects.first().map_or("cluster", String::as_str);
        json!({"artifactLocation": {"uri": encoded(name.as_bytes())}, "region": {"startLine": 1}})
    });
    let objects = BTreeSet::from_iter(finding.objects.iter().take(MOST_LOCATIONS));
    let objects = objects
        .into_iter()
        .map(|name| json!({"fullyQualifiedName": name, "kind": "resource"}));
    let related = places
        .enumerate()
        .map(|(id, place)| json!({"id": id + 1, "physicalLocation": place}));
    json!({
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": {"text": message(finding)},
        "locations": [{"physicalLocation": first, "logicalLocations": Vec::from_iter(objects)}],
        "relatedLocations": Vec::from_iter(related),
    })
}

fn message(finding: &Finding) -> String {
    let mut text = finding.message.clone();
    if !finding.environments.is_empty() {
        text += &format!(
            "\nenvironment: {}",
            winddown_core::wording::some_of(&finding.environments)
        );
    }
    if !finding.help.is_empty() {
        text += &format!("\nhelp: {}", finding.help);
    }
    finding
        .lines
        .iter()
        .for_each(|line| text += &format!("\n    {line}"));
    // Viewers make a link of `[text](target)`.
    text.replace("](", "\\](")
}

fn physical_location(place: &Origin, working_folder: &Path) -> Value {
    let region = place.excerpt().map_or(json!({"startLine": 1}), |excerpt| {
        let marked = &excerpt.text[excerpt.mark.clone()];
        json!({
            "startLine": excerpt.line,
            "startColumn": excerpt.column,
            "endColumn": excerpt.column + marked.chars().count(),
            "snippet": {"text": marked},
        })
    });
    let uri = match &place.source.path {
        Some(path) => file_uri(path, working_folder),
        None => encoded(place.source.name.trim_start_matches('/').as_bytes()),
    };
    json!({"artifactLocation": {"uri": uri}, "region": region})
}

fn file_uri(path: &Path, working_folder: &Path) -> String {
    let whole = std::path::PathBuf::from_iter(working_folder.join(path).components());
    match whole.strip_prefix(working_folder) {
        Ok(relative) => encoded(relative.as_os_str().as_encoded_bytes()),
        Err(_) => format!("file://{}", encoded(whole.as_os_str().as_encoded_bytes())),
    }
}

fn encoded(path: &[u8]) -> String {
    percent_encode(path, ESCAPED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_relative_inside_the_working_folder_and_a_file_uri_outside() {
        let uri = |path| file_uri(Path::new(path), Path::new("/repo"));
        assert_eq!(uri("./a b/é#1.yaml"), "a%20b/%C3%A9%231.yaml");
        assert_eq!(uri("/repo/pods.yaml"), "pods.yaml");
        assert_eq!(uri("/etc/kubelet.yaml"), "file:///etc/kubelet.yaml");
    }
}
