use std::{fs, process::Command};

use serde_json::{Value, json};

use super::{LOG, MARKUP, is_installed};
use crate::support::*;

const CHROMIUM: &str = "/usr/bin/chromium";

/// Opens the page, and gives what the body of a function returns there.
fn in_browser(page: &str, flags: &[&str], body: &str) -> Value {
    let probe = format!(
        "<script>document.documentElement.innerText = 'ANSWER' + escape(JSON.stringify((() => {{ {body} }})())) + '<'</script>"
    );
    let folder = Folder::with([("page.html", format!("{page}{probe}"))]);
    let mut chromium = Command::new(CHROMIUM);
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--window-size=1280,900",
        "--dump-dom",
    ]);
    chromium
        .args([
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .args(flags);
    chromium
        .arg(format!(
            "--user-data-dir={}/profile",
            folder.path().display()
        ))
        .arg(folder.path().join("page.html"));
    let run = Run::of(&mut chromium);
    let answer = run
        .stdout
        .split_once("ANSWER%")
        .and_then(|(_, rest)| rest.split_once("&lt;"));
    let escaped = format!(
        "%{}",
        answer
            .unwrap_or_else(|| panic!("no answer: {}", run.stderr))
            .0
    );
    let bytes = escaped.split('%').skip(1).flat_map(|part| {
        [u8::from_str_radix(&part[..2], 16).unwrap()]
            .into_iter()
            .chain(part[2..].bytes())
    });
    serde_json::from_slice(&Vec::from_iter(bytes)).unwrap()
}

#[test]
fn every_answer_has_a_page_that_loads_nothing() {
    let commands = [
        "plan shutdown --example single-node",
        "plan eviction --example soft-eviction",
        "plan drain edge-1 --example single-node --ignore-daemonsets",
        &format!("replay {LOG}"),
    ];
    for command in commands {
        let Run {
            stdout: page,
            stderr,
            ..
        } = winddown(&format!("{command} -o html"));
        let pod = winddown(&format!("{command} -o json")).json()["nodes"][0]["phases"][0]["pods"]
            [0]["pod"]
            .clone();
        let drawn = page
            .split("class=\"row pod\"")
            .skip(1)
            .any(|row| row.contains(pod.as_str().unwrap()));
        assert!(drawn, "{command}: {stderr}");
        assert!(
            ["src=", "href=", "url(", "@import"]
                .iter()
                .all(|loader| !page.contains(loader)),
            "{command}"
        );
    }
}

#[test]
fn a_dependency_is_drawn_from_its_provider_to_its_user_in_light_and_dark() {
    if !is_installed(CHROMIUM) {
        return;
    }
    let page = winddown("plan shutdown --example single-node -o html").stdout;
    let body = "const rowAt = (y) => all('.pod').find((row) => {
          const { top, bottom } = row.getBoundingClientRect();
          return top < y && y < bottom;
        }).dataset.names;
        const line = all('.link .lapse')[0].getBoundingClientRect();
        return { ends: [rowAt(line.top), rowAt(line.bottom)], page: getComputedStyle(document.body).backgroundColor };";
    let ends = [
        "kube-system/etcd-edge-1",
        "kube-system/kube-apiserver-edge-1",
    ];
    for (scheme, colour) in [(1, "rgb(255, 255, 255)"), (0, "rgb(20, 24, 29)")] {
        let flag = format!("--blink-settings=preferredColorScheme={scheme}");
        assert_eq!(
            in_browser(&page, &[&flag], body),
            json!({"ends": ends, "page": colour})
        );
    }
}

#[test]
fn five_hundred_nodes_take_a_line_each_and_the_filter_opens_the_one_that_matches() {
    if !is_installed(CHROMIUM) {
        return;
    }
    let items = (0..500).flat_map(|number| {
        let (node, grace) = (format!("node-{number:03}"), if number % 100 == 0 { 300 } else { 10 });
        let spec = json!({"nodeName": node, "terminationGracePeriodSeconds": grace, "containers": [{"name": "a"}]});
        [
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}}),
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("web-{number:03}")}, "spec": spec}),
        ]
    });
    let cluster =
        json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(items)}).to_string();
    let kubelet = "{kind: KubeletConfiguration, shutdownGracePeriod: 60s, shutdownGracePeriodCriticalPods: 20s}";
    let page = Folder::with([("a.json", &*cluster), ("b.yaml", kubelet)])
        .winddown("plan shutdown -f . -o html")
        .stdout;
    let body = "const visible = () => all('.node').filter((node) => node.offsetHeight > 0);
        const lines = visible().filter((node) => node.offsetHeight < 40).length;
        const wide = document.documentElement.scrollWidth > innerWidth;
        troubled.click();
        const inTrouble = visible().length;
        troubled.click();
        filter.value = ' WEB-123';
        filter.dispatchEvent(new Event('input'));
        return { lines, wide, inTrouble, found: visible().map((node) => [node.querySelector('b').innerText, node.open]) };";
    let expected =
        json!({"lines": 500, "wide": false, "inTrouble": 5, "found": [["node-123", true]]});
    assert_eq!(in_browser(&page, &[], body), expected);
}

#[test]
fn many_blockers_leave_the_timelines_in_sight() {
    if !is_installed(CHROMIUM) {
        return;
    }
    let pods = (0..200).map(|at| {
        format!("---\n{{kind: Pod, metadata: {{name: p{at}}}, spec: {{nodeName: a}}}}\n")
    });
    let cluster = format!(
        "kind: Node\nmetadata: {{name: a}}\n{}",
        String::from_iter(pods)
    );
    let page = Folder::with([("a.yaml", cluster)])
        .winddown("plan drain a -f . -o html")
        .stdout;
    let body = "return [all('.blocker').length, all('.node')[0].getBoundingClientRect().top < innerHeight];";
    assert_eq!(in_browser(&page, &[], body), json!([200, true]));
}

#[test]
fn the_page_of_a_check_shows_each_finding() {
    if !is_installed(CHROMIUM) {
        return;
    }
    let report = winddown("check --example single-node -o json").json();
    let findings = report["findings"].as_array().unwrap();
    let page = winddown("check --example single-node -o html").stdout;
    let shown = in_browser(
        &page,
        &[],
        "return all('.finding').map((finding) => finding.textContent);",
    );
    assert!(
        !findings.is_empty() && findings.len() == shown.as_array().unwrap().len(),
        "{shown}"
    );
    assert!(
        findings
            .iter()
            .all(|it| shown.to_string().contains(it["rule"].as_str().unwrap())),
        "{shown}"
    );
}

#[test]
fn markup_in_a_log_stays_text() {
    if !is_installed(CHROMIUM) {
        return;
    }
    let quoted = MARKUP.replace('"', "\\\"");
    let log = fs::read_to_string(repository().join(LOG))
        .unwrap()
        .replace("lab-node", &quoted);
    let page = Folder::with([("log", log)])
        .winddown("replay log -o html")
        .stdout;
    let body = "return { images: all('img').length, scripts: all('script').length, name: all('.node b')[0].textContent,
        finding: all('.finding p')[0].textContent.includes(all('.node b')[0].textContent) };";
    assert_eq!(
        in_browser(&page, &[], body),
        json!({"images": 0, "scripts": 2, "name": MARKUP, "finding": true})
    );
}
