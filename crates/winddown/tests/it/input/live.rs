//! Faults of a live read that the testbed's API server cannot be made to show, from a mock.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use serde_json::{Value, json};

use crate::support::*;

/// Reads a cluster whose pod list gets these answers in turn. Gives the run and the page asked for
/// each time.
fn snapshot_with(answers: Vec<(u16, Value)>) -> (Run, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
    let (asked, pages) = std::sync::mpsc::channel();
    thread::spawn(move || {
        let mut answers = answers.into_iter();
        for mut socket in listener.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&socket)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = head
                .first()
                .and_then(|line| line.split(' ').nth(1))
                .unwrap_or_default();
            let (code, body) = if path.starts_with("/api/v1/pods") {
                let token = path
                    .split(['?', '&'])
                    .find_map(|part| part.strip_prefix("continue="));
                asked.send(token.unwrap_or("first").to_owned()).unwrap();
                answers.next().unwrap()
            } else {
                (200, json!({"kind": "List", "items": [], "metadata": {}}))
            };
            _ = write!(
                socket,
                "HTTP/1.1 {code} -\r\nRetry-After: 1\r\nConnection: close\r\n\r\n{body}"
            );
        }
    });
    let config = json!({"current-context": "mock", "clusters": [{"name": "mock", "cluster": cluster}],
        "contexts": [{"name": "mock", "context": {"cluster": "mock"}}]});
    let folder = Folder::with([("config", config.to_string())]);
    // As for kubectl, a file in the list that does not exist is no fault.
    let run = Run::of(
        Command::new(PROGRAM)
            .arg("snapshot")
            .env("KUBECONFIG", "missing:config")
            .current_dir(folder.path()),
    );
    (run, pages.try_iter().collect())
}

fn page(pod: &str, next: &str) -> (u16, Value) {
    let pod = json!({"metadata": {"name": pod, "uid": pod}, "spec": {"nodeName": "a", "containers": [{"name": "a"}]}});
    (
        200,
        json!({"apiVersion": "v1", "kind": "PodList", "metadata": {"continue": next}, "items": [pod]}),
    )
}

fn refusal(code: u16, message: &str) -> (u16, Value) {
    (
        code,
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}),
    )
}

fn planned_pods(snapshot: &Run) -> Vec<Value> {
    let plan = Folder::with([("cluster.json", &snapshot.stdout)])
        .winddown("plan shutdown -f cluster.json -o json");
    plan.json()["nodes"][0]["spared"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["pod"].clone())
        .collect()
}

#[test]
fn a_throttled_page_is_asked_for_again() {
    let (run, asked) = snapshot_with(vec![
        page("one", "second"),
        refusal(429, "too many requests"),
        page("two", ""),
    ]);
    assert_eq!(asked, ["first", "second", "second"]);
    assert_eq!(planned_pods(&run), ["default/one", "default/two"]);
}

#[test]
fn a_list_whose_token_expires_goes_on_with_the_one_offered_or_else_starts_over() {
    let expired = refusal(410, "the provided continue parameter is too old");
    let mut offer = expired.clone();
    offer.1["metadata"] = json!({"continue": "fresh"});
    let (run, asked) = snapshot_with(vec![
        page("one", "old"),
        expired,
        page("one", "new"),
        offer,
        page("two", ""),
    ]);
    assert_eq!(asked, ["first", "old", "first", "new", "fresh"]);
    assert_eq!(planned_pods(&run), ["default/one", "default/two"]);
}

#[test]
fn a_list_that_keeps_expiring_is_given_up() {
    let round = [
        page("one", "old"),
        refusal(410, "the provided continue parameter is too old"),
    ];
    snapshot_with(round.into_iter().cycle().take(8).collect())
        .0
        .assert_refused(&["cannot list pods", "too old"]);
}
