//! One shutdown, as each distribution logs it and as people save it.

use proptest::{prelude::*, test_runner::RngSeed};
use winddown_core::{model::Source, plan::observed, rules};
use winddown_input::logs::{LINE_BYTES, Logs};

use super::*;

fn wrapped(wrap: impl Fn(&str) -> String) -> String {
    log(CLASS_ONLY)
        .lines()
        .map(|line| wrap(line) + "\n")
        .collect()
}

fn in_k0s(line: &str) -> String {
    format!(
        "time=\"2026-12-25 17:04:18\" level=info msg={} component=kubelet stream=stderr",
        json!(line)
    )
}

fn journal_entry(message: &str) -> Value {
    json!({"__REALTIME_TIMESTAMP": "1798218258000000", "_HOSTNAME": "host-7", "MESSAGE": message, "_PID": "9"})
}

#[test]
fn every_prefix_gives_the_same_shutdown_with_its_host_and_year() {
    let (short, dated) = ("Dec 25 17:04:18", "2026-12-25T17:04:18");
    let prefixes = [
        ("Dec 25 17:04:18 host-7 kubelet[100]: ", "host-7", short),
        ("Dec 25 17:04:18 host-7 k3s[100]: ", "host-7", short),
        ("Dec 25 17:04:18 kubelet[100]: ", "unknown", short),
        (
            "2026-12-25T17:04:18+0000 host-7 kubelet[100]: ",
            "host-7",
            dated,
        ),
        (
            "Fri 2026-12-25 17:04:18 UTC host-7 kubelet.service[100]: ",
            "host-7",
            dated,
        ),
        ("[  812.028519] host-7 kubelet[100]: ", "host-7", short),
        (
            "/var/log/syslog:412:2026-12-25T17:04:18.028519+00:00 host-7 kubelet: ",
            "host-7",
            dated,
        ),
        (
            "<30>1 2026-12-25T17:04:18Z host-7 kubelet 100 - - ",
            "host-7",
            dated,
        ),
        ("2026-12-25T17:04:18.028519Z stderr F ", "unknown", dated),
        ("host-7: ", "host-7", short),
        ("MESSAGE=", "unknown", short),
        ("> \0\0\0", "unknown", short),
    ];
    let plain = replay(log(CLASS_ONLY));
    for (prefix, host, time) in prefixes {
        let log = wrapped(|line| format!("{prefix}{line}"));
        assert_eq!(
            replay(&log)["nodes"][0]["phases"],
            plain["nodes"][0]["phases"],
            "{prefix}"
        );
        // No line about this pod names the node.
        let episode = &replay(grep(&log, "default/web"))["nodes"][0];
        assert_eq!(
            [&episode["name"], &episode["startTime"]],
            [host, time],
            "{prefix}"
        );
    }
}

#[test]
fn lines_in_the_quotes_of_k0s_a_journal_or_docker_give_the_same_shutdown() {
    let plain = replay(log(CLASS_ONLY));
    let forms: [&dyn Fn(&str) -> String; 6] = [
        &in_k0s,
        &|line| format!("Dec 25 17:04:18 host-7 k0s[9]: {}", in_k0s(line)),
        &|line| journal_entry(line).to_string(),
        &|line| journal_entry(&in_k0s(line)).to_string(),
        &|line| format!("{:#}", journal_entry(line)),
        &|line| json!({"log": format!("{line}\n"), "stream": "stderr"}).to_string(),
    ];
    for (index, form) in forms.into_iter().enumerate() {
        assert_eq!(
            replay(wrapped(form))["nodes"][0]["phases"],
            plain["nodes"][0]["phases"],
            "form {index}"
        );
    }
}

#[test]
fn json_lines_read_behind_the_prefix_of_talosctl_and_inside_quotes() {
    let log = fs::read_to_string(file("json-1.34.log")).unwrap();
    let forms: [&dyn Fn(&str) -> String; 3] =
        [&|line| format!("10.5.0.2: {line}"), &in_k0s, &|line| {
            journal_entry(line).to_string()
        }];
    for form in forms {
        let wrapped: String = log.lines().map(|line| form(line) + "\n").collect();
        assert_eq!(replay(wrapped)["nodes"], replay(&log)["nodes"]);
    }
}

#[test]
fn encodings_line_ends_colours_order_and_doubles_change_nothing() {
    let log = log(CLASS_ONLY);
    let utf16 = format!("\u{feff}{log}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let saved: [Vec<u8>; 6] = [
        utf16,
        format!("\u{feff}{}", log.replace('\n', "\r\n")).into(),
        [b"\xff\xc0 not text\n", log.as_bytes()].concat(),
        log.replace("Killing", "\u{1b}[01;31m\u{1b}[KKilling\u{1b}[m\u{1b}[K")
            .into(),
        log.lines()
            .rev()
            .flat_map(|line| [line, "\n"])
            .collect::<String>()
            .into(),
        wrapped(|line| format!("{line}\n{line}")).into(),
    ];
    let plain = replay(&log);
    for (index, bytes) in saved.into_iter().enumerate() {
        assert_eq!(replay(bytes)["nodes"], plain["nodes"], "form {index}");
    }
}

#[test]
fn lines_that_a_pager_cut_are_counted_and_give_no_wrong_number() {
    let log = grep(&log(CLASS_ONLY), "killing pod with")
        .replace("=6\n", "=6>\n")
        .replace("proxy\" gracePeriod=3", ">");
    let replay = replay(log);
    assert_eq!(
        column(&replay["nodes"][0], "graceSeconds")[0]["default/web"],
        Value::Null
    );
    assert!(assumes(&replay, "1 line of log that a pager"), "{replay}");
}

#[test]
fn what_is_no_log_is_refused_with_the_cause() {
    run("", "").assert_refused(&["found no line of a kubelet's log"]);
    run("kind: Pod\n", "").assert_refused(&["found no line of a kubelet's log"]);
    run(b"\x1f\x8b\x08\0", "").assert_refused(&["compressed", "zcat"]);
    run(b"LPKSHHRH\0\0", "").assert_refused(&["journalctl --file"]);
    run(format!("\n{}", "x".repeat(LINE_BYTES + 1)), "")
        .assert_refused(&["log:2", "limit of 4 MiB"]);
    winddown("replay no-such-log").assert_refused(&["no-such-log"]);
    winddown("replay - -f -").assert_refused(&["standard input"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_mangled_log_gives_a_replay_with_finite_times(
        case in 0..3usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..300usize, r#"["\\{}=é\n]|-?99999999999|"#), 1..60),
    ) {
        let mut text = [log("bands-1.24"), wrapped(in_k0s), log(EVICTION)][case].clone().into_bytes();
        for (at, length, replacement) in edits {
            let at = at.index(text.len());
            text.splice(at..text.len().min(at + length), replacement.bytes());
        }
        let mut logs = Logs::default();
        logs.read(Source::default(), &text[..]).unwrap();
        let replay = observed::replay(&logs.log_files, Default::default(), rules::for_shutdown);
        winddown_report::replay::write(&mut Default::default(), &replay);
        let times = replay.nodes.iter().flat_map(|episode| episode.pods()).map(|pod| pod.start_seconds);
        prop_assert!(times.into_iter().all(|time| time.is_finite() && time >= 0.0));
    }
}
