//! For each rule, inputs on which it fires and inputs near them on which all rules are quiet.

use super::{manifests::*, verdict};
use crate::support::*;

fn run(documents: &[&str]) -> Run {
    Folder::with([("input.yaml", documents.concat())]).winddown("check -f input.yaml -o json")
}

#[track_caller]
fn gives(expected: &str, documents: &[&str]) {
    let run = run(documents);
    assert_eq!(verdict(&run), expected, "{}", run.stdout);
}

#[track_caller]
fn quiet(documents: &[&str]) {
    gives("", documents);
}

fn sound(more: &str) -> String {
    kubelet(&format!("{SOUND}{more}"))
}

fn soft(more: &str) -> String {
    sound(&format!(
        "evictionSoft: {{memory.available: 1Gi}}\nevictionSoftGracePeriod: {{memory.available: 1m}}\n{more}"
    ))
}

fn phases(seconds: [u32; 2]) -> String {
    let entry = |priority, seconds| {
        format!("- {{priority: {priority}, shutdownGracePeriodSeconds: {seconds}}}\n")
    };
    format!(
        "shutdownGracePeriodByPodPriority:\n{}{}",
        entry(0, seconds[0]),
        entry(2_000_000_000, seconds[1])
    )
}

fn manifests(files: &[(&'static str, String)]) -> String {
    let folder = Folder::with(files.iter().cloned().chain([("kubelet.yaml", sound(""))]));
    verdict(&folder.winddown("check -f kubelet.yaml --static-pods m -o json"))
}

#[test]
fn a_static_pod_needs_both_its_class_and_its_number() {
    let etcd = |lines| manifests(&[("m/etcd.yaml", static_pod("etcd", lines))]);
    assert_eq!(etcd(CLASS_ONLY), "error static-pod-priority-ignored");
    assert_eq!(
        etcd("  priority: 2000001000\n"),
        "error static-pod-mirror-refused"
    );
    assert_eq!(etcd(CLASS_AND_NUMBER), "");
    assert_eq!(etcd(""), "");
}

#[test]
fn a_backup_in_the_manifest_folder_is_found_and_a_hidden_one_is_not() {
    let beside = |name, pod| {
        manifests(&[
            ("m/etcd.yaml", static_pod("etcd", "")),
            (name, static_pod(pod, "")),
        ])
    };
    assert_eq!(
        beside("m/etcd.yaml.bak", "etcd"),
        "error static-pod-stray-file"
    );
    assert_eq!(
        beside("m/tool.yaml.disabled", "tool"),
        "warning static-pod-stray-file"
    );
    assert_eq!(beside("m/.etcd.yaml.bak", "etcd"), "");
    assert_eq!(beside("m/backup.yaml", "backup"), "");
}

#[test]
fn an_invalid_configuration_is_one_error() {
    let invalid = "error kubelet-config-invalid";
    gives(invalid, &[&kubelet("shutdownGracePeriodCriticalPods: 20s")]);
    gives(invalid, &[&kubelet("shutdownGracePeriod: 60")]);
    gives(invalid, &[&sound(&phases([5, 5]))]);
    gives(invalid, &[&sound("evictionSoft: {memory.available: 1Gi}")]);
    gives(invalid, &[&soft("evictionMaxPodGracePeriod: 60s")]);
    quiet(&[&kubelet(&phases([40, 20]))]);
}

#[test]
fn a_misspelt_key_is_found_among_all_fields() {
    let unknown = "warning kubelet-config-unknown-key";
    gives(
        &format!("{unknown}, warning graceful-shutdown-off"),
        &[&kubelet("shutdownGracePeriodSeconds: 60")],
    );
    gives(unknown, &[&sound("clusterDns: [10.0.0.10]")]);
    gives(
        unknown,
        &[&kubelet(
            &phases([40, 20]).replace("priority: 0", "priorty: 0"),
        )],
    );
    gives(
        "note kubelet-config-unknown-key",
        &[&sound("somethingFromTheFuture: true")],
    );
    quiet(&[&sound(
        "clusterDNS: [10.0.0.10]\nmaxPods: 58\nserverTLSBootstrap: true\nlogging: {verbosity: 2}",
    )]);
}

#[test]
fn shutdown_is_off_by_default_except_on_talos() {
    let off = "warning graceful-shutdown-off";
    gives(
        off,
        &[&kubelet(""), &daemon("multus", CNI), &web("2", &grace(300))],
    );
    gives(
        off,
        &[&object(
            "k0s.k0sproject.io/v1beta1",
            "ClusterConfig",
            "name: k0s",
            "spec: {}",
        )],
    );
    quiet(&[
        "machine: {kubelet: {extraConfig: {maxPods: 200}}}\n",
        &web("2", ""),
    ]);
    quiet(&["--eviction-max-pod-grace-period=30\n"]);
}

#[test]
fn critical_pods_need_a_phase_that_lasts() {
    let none = "error critical-pods-get-no-time";
    gives(
        none,
        &[
            &kubelet("shutdownGracePeriod: 60s"),
            &daemon("agent", CRITICAL),
        ],
    );
    gives(none, &[&kubelet(&phases([40, 0]))]);
    quiet(&[&kubelet(
        "shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 60}]",
    )]);
}

#[test]
fn a_shutdown_must_fit_the_spot_notice_of_its_cloud() {
    let (late, long) = (
        "warning shutdown-exceeds-notice",
        kubelet(&phases([120, 30])),
    );
    let pool = |kind| {
        node_pool(
            "",
            &format!(
                "requirements: [{{key: karpenter.sh/capacity-type, operator: In, values: [{kind}]}}]"
            ),
        )
    };
    gives(late, &[&long, &pool("spot")]);
    gives(
        late,
        &[
            &long,
            &node("a", "eks.amazonaws.com/capacityType: SPOT", ""),
        ],
    );
    gives(
        late,
        &[
            &sound(""),
            &node("a", "cloud.google.com/gke-spot: 'true'", ""),
        ],
    );
    quiet(&[&long, &pool("on-demand")]);
    quiet(&[&kubelet(&phases([90, 30])), &pool("spot")]);
}

#[test]
fn a_provider_must_outlast_its_users() {
    let (config, user) = (sound(""), web("2", ""));
    gives(
        "warning provider-stops-first",
        &[&config, &daemon("multus", CNI), &user],
    );
    gives(
        "error provider-stops-first",
        &[&config, &daemon("multus", CNI), &web("2", CRITICAL)],
    );
    quiet(&[
        &config,
        &daemon("multus", &format!("{CNI}, {CRITICAL}")),
        &user,
        &daemon("agent", CRITICAL),
    ]);
    quiet(&[
        &config,
        &daemon("multus", CNI),
        &web("2", "hostNetwork: true"),
    ]);
    quiet(&[&daemon("multus", CNI), &user]);
}

#[test]
fn a_volume_needs_slack_for_its_unmount() {
    let driver = daemon("ebs-csi-node", CRITICAL);
    let user = |seconds| {
        web(
            "2",
            &format!(
                "{}, volumes: [{{name: v, csi: {{driver: ebs.csi.aws.com}}}}]",
                grace(seconds)
            ),
        )
    };
    gives(
        "warning provider-stops-first",
        &[&sound(""), &driver, &user(40)],
    );
    quiet(&[&sound(""), &driver, &user(30)]);
}

#[test]
fn a_long_critical_grace_inverts_a_drain_with_a_short_deadline() {
    let check = |expected, deadline: &str, more: &str| {
        let agent = daemon("agent", &format!("{CRITICAL}, {}, {more}", grace(600)));
        gives(expected, &[&node_pool("", deadline), &agent, &web("2", "")]);
    };
    check(
        "warning drain-deadline-inverts-order",
        "terminationGracePeriod: 5m",
        "",
    );
    check("", "terminationGracePeriod: 24h", "");
    check("", "", "");
    check(
        "",
        "terminationGracePeriod: 5m",
        "tolerations: [{operator: Exists}]",
    );
}

#[test]
fn a_pod_that_is_not_to_be_disrupted_outlives_a_critical_one() {
    let agent = daemon("agent", &format!("{CRITICAL}, {}", grace(60)));
    let pool = node_pool("", "terminationGracePeriod: 24h");
    for (value, expected) in [
        ("'true'", "warning drain-deadline-inverts-order"),
        ("48h", "warning drain-deadline-inverts-order"),
        ("'false'", ""),
    ] {
        let annotations = format!("annotations: {{karpenter.sh/do-not-disrupt: {value}}}");
        gives(expected, &[&pool, &agent, &pod("job", &annotations, "")]);
    }
}

#[test]
fn a_node_pools_annotation_must_be_usable() {
    let pool = |value| {
        node_pool(
            &format!("winddown/termination-grace-period-critical-pods: {value}"),
            "terminationGracePeriod: 40s",
        )
    };
    gives("error nodepool-annotation-invalid", &[&pool("2m")]);
    quiet(&[&pool("15s")]);
}

#[test]
fn a_chosen_grace_must_fit_its_phase_and_the_default_need_not() {
    let cut = run(&[&sound(""), &web("2", &grace(300))]);
    assert_eq!(verdict(&cut), "warning grace-cut-short");
    assert_eq!(
        cut.json()["findings"][0]["message"],
        "web asks for 300 s; a shutdown gives it 40 s."
    );
    let short = kubelet(&phases([20, 10]));
    gives(
        "warning grace-cut-short",
        &[&short, &web("2", &pre_stop("{sleep: {seconds: 25}}"))],
    );
    gives(
        "warning grace-cut-short",
        &[&kubelet(&phases([0, 10])), &web("2", "")],
    );
    quiet(&[&short, &web("2", "")]);
    quiet(&[&sound(""), &web("2", &grace(40))]);
}

#[test]
fn a_hook_must_not_sleep_through_the_grace() {
    let sleeps = pre_stop("{exec: {command: [sh, -c, 'sleep 45; nginx -s quit']}}");
    gives("error prestop-exceeds-grace", &[&web("2", &sleeps)]);
    gives("error prestop-exceeds-grace", &[&web("0", &sleeps)]);
    gives(
        "warning prestop-exceeds-grace",
        &[&web("2", &pre_stop("{sleep: {seconds: 30}}"))],
    );
    quiet(&[&web("2", &format!("{sleeps}, {}", grace(60)))]);
    quiet(&[&web(
        "2",
        &format!("{}, {}", pre_stop("{exec: {command: [stop]}}"), grace(0)),
    )]);
}

#[test]
fn the_cap_on_eviction_grace_matters_only_with_a_soft_threshold() {
    gives(
        "error eviction-grace-negative",
        &[&soft("evictionMaxPodGracePeriod: -1")],
    );
    gives("warning eviction-grace-zero", &[&soft("")]);
    quiet(&[
        &soft(""),
        &node("a", "", "nodeInfo: {kubeletVersion: v1.29.4}"),
    ]);
    quiet(&[&sound("evictionMaxPodGracePeriod: -1")]);
    quiet(&[&soft("evictionMaxPodGracePeriod: 300")]);
}

#[test]
fn a_long_cap_is_a_warning_once_a_pod_gets_it() {
    let long = soft("evictionMaxPodGracePeriod: 3600");
    gives(
        "warning grace-cut-short, warning eviction-grace-too-long",
        &[&long, &web("2", &grace(900))],
    );
    gives(
        "warning eviction-grace-too-long",
        &[&long, &node("a", "", "nodeInfo: {kubeletVersion: v1.31.1}")],
    );
    gives("note eviction-grace-too-long", &[&long, &web("2", "")]);
    let (minute, old) = (
        soft("evictionMaxPodGracePeriod: 60"),
        node("a", "", "nodeInfo: {kubeletVersion: v1.31.1}"),
    );
    gives(
        "note eviction-grace-too-long",
        &[&minute, &web("2", ""), &old],
    );
    quiet(&[&minute, &web("2", "")]);
}

#[test]
fn dropped_thresholds_are_found_but_not_those_of_the_image_disk() {
    let memory = "evictionHard: {memory.available: 100Mi}";
    gives("warning eviction-defaults-dropped", &[&sound(memory)]);
    quiet(&[&sound(&format!(
        "{memory}\nmergeDefaultEvictionSettings: true"
    ))]);
    quiet(&[&sound(
        "evictionHard: {memory.available: 100Mi, nodefs.available: 0%, nodefs.inodesFree: 5%}",
    )]);
}

#[test]
fn a_budget_must_allow_one_eviction_with_every_pod_healthy() {
    let check = |expected, replicas, fields| {
        gives(
            expected,
            &[&web(replicas, ""), &budget("web", "app: web", fields)],
        )
    };
    let never = "error budget-never-allows";
    check(never, "1", "minAvailable: 1");
    check(never, "4", "minAvailable: 80%");
    check(never, "9", "maxUnavailable: 0");
    check(never, "", "maxUnavailable: 0%");
    check("warning budget-never-allows", "", "minAvailable: 1");
    check("", "5", "minAvailable: 80%");
    check("", "1", "maxUnavailable: 1%");
    check("", "0", "minAvailable: 1");
    quiet(&[
        &daemon("web", ""),
        &budget("web", "app: web", "minAvailable: 1"),
    ]);
    gives(
        never,
        &[
            &pod("web", "labels: {app: web}", ""),
            &budget("web", "app: web", "maxUnavailable: 1"),
        ],
    );
}

#[test]
fn an_autoscalers_minimum_counts() {
    let check = |expected, replicas, range| {
        let spec = format!("spec: {{scaleTargetRef: {{kind: Deployment, name: web}}, {range}}}");
        let autoscaler = object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "name: web",
            &spec,
        );
        gives(
            expected,
            &[
                &web(replicas, ""),
                &autoscaler,
                &budget("web", "app: web", "minAvailable: 2"),
            ],
        );
    };
    check("", "", "minReplicas: 3, maxReplicas: 9");
    check("", "1", "minReplicas: 3, maxReplicas: 9");
    check(
        "warning budget-never-allows",
        "5",
        "minReplicas: 2, maxReplicas: 9",
    );
    check(
        "error budget-never-allows",
        "",
        "minReplicas: 2, maxReplicas: 2",
    );
}

#[test]
fn a_database_operator_can_release_its_primary_only_to_another_instance() {
    let instance = |name, role| {
        pod(
            name,
            &format!("labels: {{cnpg.io/cluster: db, role: {role}}}"),
            "",
        )
    };
    let (primary, guard) = (
        instance("db-1", "primary"),
        budget(
            "db",
            "cnpg.io/cluster: db, role: primary",
            "minAvailable: 1",
        ),
    );
    gives("error budget-never-allows", &[&primary, &guard]);
    quiet(&[&primary, &guard, &instance("db-2", "replica")]);
}

#[test]
fn a_budget_over_a_whole_namespace_is_one_overlap() {
    let own = |name: &str| {
        workload("Deployment", name, "3", "")
            + &budget(name, &format!("app: {name}"), "maxUnavailable: 1")
    };
    gives(
        "error budgets-overlap",
        &[
            &own("a"),
            &own("b"),
            &budget("all", "", "maxUnavailable: 1"),
        ],
    );
    quiet(&[&own("a"), &own("b")]);
}

#[test]
fn an_exhausted_budget_turns_preemption_on_a_more_important_pod() {
    let check = |expected, allowed: u8| {
        let runs = |name: &str, priority: u32, node: &str| {
            let containers =
                "containers: [{name: main, image: main, resources: {requests: {cpu: 1}}}]";
            let fields = format!("priority: {priority}, nodeName: '{node}', {containers}");
            pod(
                name,
                &format!("uid: {name}, labels: {{app: {name}}}"),
                &fields,
            )
        };
        let nodes = ["a", "b"]
            .map(|name| node(name, "", "allocatable: {cpu: 1, pods: 9}"))
            .concat();
        let guard = budget("low", "app: low", "minAvailable: 0")
            + &format!("status: {{expectedPods: 1, disruptionsAllowed: {allowed}}}\n");
        gives(
            expected,
            &[
                &nodes,
                &runs("low", 100, "a"),
                &runs("high", 1000, "b"),
                &runs("new", 5000, ""),
                &guard,
            ],
        );
    };
    check("warning budget-shifts-preemption", 0);
    check("", 1);
}

#[test]
fn one_cause_on_many_nodes_is_one_finding() {
    let nodes: String = (0..50).map(|at| node(&format!("n{at}"), "", "")).collect();
    let expected =
        "error critical-pods-get-no-time, warning provider-stops-first, warning grace-cut-short";
    gives(
        expected,
        &[
            &nodes,
            &kubelet("shutdownGracePeriod: 60s"),
            &daemon("multus", CNI),
            &web("70", &grace(300)),
        ],
    );
}
