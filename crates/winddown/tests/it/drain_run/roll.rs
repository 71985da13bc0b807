//! `winddown roll`, under the real controllers and the real scheduler.

use std::{thread::sleep, time::Duration};

use winddown_testbed::{Api, NODE, Readiness, fake_node};

use super::{surges::*, *};

const ROLL: &str = "roll -l kubernetes.io/hostname --concurrency 2";

fn pool(bed: &Bed, nodes: usize) -> Readiness {
    bed.create_all(&Vec::from_iter(
        (1..=nodes).map(|at| fake_node(&format!("n{at}"))),
    ));
    settle(
        bed,
        &[
            deployment("api", 1),
            deployment("one", 1),
            budget("one", "minAvailable", json!(1)),
            deployment("web", 4),
            budget("web", "maxUnavailable", json!(1)),
        ],
    )
}

/// Notes the node, and then runs the script.
fn start<'a>(bed: &'a Bed, flags: &str, script: &str) -> Running<'a> {
    let command = format!(
        "echo $WINDDOWN_NODE >> {}; {script}",
        bed.path("ran").display()
    );
    Running::start_with(bed, &format!("{ROLL} {flags}"), &["--exec", &command])
}

fn ran(bed: &Bed) -> Vec<String> {
    let mut nodes = Vec::from_iter(
        fs::read_to_string(bed.path("ran"))
            .unwrap_or_default()
            .lines()
            .map(String::from),
    );
    nodes.sort();
    nodes
}

#[track_caller]
fn assert_rolled_without_outage(bed: &Bed, readiness: &Readiness) {
    assert_eq!(fewest(readiness), json!({"api": 1, "one": 1, "web": 3}));
    assert!(
        bed.list("/api/v1/nodes")
            .iter()
            .all(|it| it["spec"]["unschedulable"] != true)
    );
    assert_nothing_is_left(bed);
}

#[test]
fn a_pool_is_rolled_with_only_the_documented_rights_through_a_rollout() {
    winddown_testbed::run(options(), |bed| {
        let readiness = pool(bed, 5);
        let page = fs::read_to_string(repository().join("docs/roll.md")).unwrap();
        let role: Value = serde_saphyr::from_str(
            page.split("```yaml\n")
                .last()
                .unwrap()
                .split("```")
                .next()
                .unwrap(),
        )
        .unwrap();
        let (kubeconfig, report) = (
            bed.kubeconfig_with_rules("roller", role["rules"].clone()),
            bed.path("report.html"),
        );
        let flags = format!(
            "--expect-reboot --kubeconfig {} --report {} -o json",
            kubeconfig.display(),
            report.display()
        );
        let reboot = r#"kubectl patch node $WINDDOWN_NODE --subresource=status -p '{"status":{"nodeInfo":{"bootID":"new"}}}'
            [ $WINDDOWN_NODE != n1 ] || kubectl rollout restart deployment/api deployment/one"#;
        let run = start(bed, &flags, reboot).finish();
        assert_ends(&run, 0, &["n1 | node/n1 patched", "wave 2 of "]);
        let record = run.json();
        assert_eq!(
            json!([record["outcome"], record["outages"], record["assumptions"]]),
            json!(["rolled", [], []])
        );
        assert_eq!(ran(bed), ["n1", "n2", "n3", "n4", "n5"]);
        assert!(readiness.by_app()["web"].most_on_one_node <= 2);
        let page = fs::read_to_string(report).unwrap();
        assert!(
            page.contains("Roll record, 20")
                && page.contains("<td>Deployment/default/web</td> <td>4</td> <td>3</td>")
        );
        assert_rolled_without_outage(bed, &readiness);
    });
}

#[test]
fn a_roll_is_resumed_after_random_kills_and_a_lost_api_server() {
    winddown_testbed::run(options(), |bed| {
        let readiness = pool(bed, 4);
        let seed = std::env::var("ROLL_SEED").map_or(0, |it| it.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..2 {
            let mut roll = start(bed, "", "sleep 1");
            roll.wait_says("wave 1 of");
            sleep(Duration::from_millis(random.u64(..3000)));
            roll.signal("KILL");
            roll.finish();
        }
        let mut roll = start(bed, "", "sleep 1");
        roll.wait_says("resuming the roll");
        let second = winddown("roll n4 --exec true");
        assert_ends(&second, 1, &["another roll of these nodes is running"]);
        bed.restart_api_server();
        assert_ends(&roll.finish(), 0, &["4 of 4 nodes rolled"]);
        assert!(ran(bed).len() <= 4 + 3, "{:?}", ran(bed));
        assert_rolled_without_outage(bed, &readiness);
    });
}

#[test]
fn a_command_that_fails_or_hangs_costs_one_node_and_abort_undoes_the_rest() {
    winddown_testbed::run(options(), |bed| {
        let readiness = pool(bed, 3);
        assert_ends(
            &start(bed, "", "exit 3").finish(),
            1,
            &["node/n1: the command failed (exit status: 3)", "To resume"],
        );
        let late = bed.path("late");
        let hang = format!("(sleep 2; touch {}) & wait", late.display());
        assert_ends(
            &start(bed, "--exec-timeout 1s", &hang).finish(),
            1,
            &["the command timed out after 1s"],
        );
        assert_eq!(ran(bed), ["n1", "n1"]);
        assert!(is_cordoned(bed, "n1"));
        assert_ends(
            &finished(bed, "check --select run-left-unfinished"),
            0,
            &["has finished 0 of 3 nodes"],
        );
        assert_ends(
            &finished(bed, "roll n2 --abort"),
            0,
            &["node/n1 is no longer part of a roll"],
        );
        sleep(Duration::from_secs(2));
        assert!(!late.exists(), "the command's child was not killed");
        assert_rolled_without_outage(bed, &readiness);
    });
}

#[test]
fn a_command_that_prints_outlives_a_killed_roll() {
    winddown_testbed::run(options(), |bed| {
        bed.create(&fake_node("n1"));
        let end = bed.path("end");
        let script = format!(
            "echo begun; for i in 1 2 3 4; do sleep 0.3; echo more; done; touch {}",
            end.display()
        );
        let mut roll = start(bed, "", &script);
        roll.wait_says("n1 | begun");
        roll.signal("KILL");
        roll.finish();
        bed.wait_until("the command's end", || end.exists());
    });
}

/// The pod moves from the real kubelet to a stand-in, and back.
#[test]
fn a_service_never_lacks_a_ready_address() {
    winddown_testbed::run(options().node().controller("endpointslice"), |bed| {
        const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices?labelSelector=kubernetes.io/service-name=web";
        let probe = json!({"exec": {"command": ["test", "-e", "/up"]}, "periodSeconds": 1});
        let script = "trap exit TERM; sleep 2; touch /up; sleep 999 & wait";
        let container = json!({"name": "main", "image": IMAGE, "command": ["sh", "-c", script], "readinessProbe": probe});
        let spec = json!({"hostNetwork": true, "containers": [container]});
        let web = with(deployment("web", 1), &["spec", "template", "spec"], spec);
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
        settle(bed, &[web, service]);
        bed.create(&fake_node("other"));
        let is_served = |slice: &Value| {
            slice["endpoints"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|it| it["conditions"]["ready"] == true)
        };
        bed.wait_until("a ready address", || bed.list(SLICES).iter().any(is_served));
        let (events, (sender, seen)) = (
            Api::clone(bed).watch(SLICES).unwrap(),
            std::sync::mpsc::channel(),
        );
        std::thread::spawn(move || {
            events
                .take_while(|it| sender.send(it["object"].clone()).is_ok())
                .count()
        });

        assert_ends(
            &finished(bed, &format!("roll {NODE} other --exec true")),
            0,
            &["2 pod stops and no outage"],
        );
        assert_eq!(bed.list(PODS)[0]["spec"]["nodeName"], NODE);
        let versions = Vec::from_iter(seen.try_iter());
        assert!(
            versions.len() > 4 && versions.iter().all(is_served),
            "{versions:#?}"
        );
    });
}

#[test]
fn bad_flags_are_refused_before_anything_is_changed() {
    for (flags, phrase) in [
        ("n", "--exec"),
        ("n --exec=", "--exec is empty"),
        (
            "n --exec true --report no/such/folder.html",
            "cannot write no/such",
        ),
        ("n --exec true --outages never", "possible values"),
        ("n --exec true --exec-timeout 0s", "positive"),
        ("n --abort --dry-run", "no dry run"),
    ] {
        winddown(&format!("roll --kubeconfig no-such-file {flags}")).assert_refused(&[phrase]);
    }
}
