use super::*;

const RELEASES: &str = "drains operator-releases";

/// `check` has to find the budget at fault exactly if the plan says that it never allows.
fn judged(objects: &[Value]) -> String {
    let cluster = cluster(8, objects);
    let outcome = cluster.outcome("a --force");
    let check = cluster.winddown("check -f in.json --select budget-never-allows");
    assert_eq!(
        check.code == 1,
        outcome == "blocked never",
        "{outcome}: {check:#?}"
    );
    outcome
}

fn keeping_one(selected: Value) -> Value {
    budget_over("held", selected, json!({"minAvailable": 1}))
}

fn postgres(name: &str, node: &str, role: &str) -> Value {
    let own = labels(json!({"cnpg.io/cluster": "db", "cnpg.io/instanceRole": role}));
    pod(name, node)
        .with(own)
        .with(owned_by("postgresql.cnpg.io/v1", "Cluster", "db"))
}

fn primary() -> Vec<Value> {
    vec![
        postgres("db-1", "a", "primary"),
        keeping_one(json!({"cnpg.io/cluster": "db", "cnpg.io/instanceRole": "primary"})),
    ]
}

#[test]
fn cloudnative_pg_needs_every_other_instance_ready() {
    let (replica, broken) = (
        postgres("db-2", "b", "replica"),
        postgres("db-3", "b", "replica").with(unready_for(3600)),
    );
    let pooler = pod("pooler-0", "b").with(labels(
        json!({"cnpg.io/cluster": "db", "cnpg.io/poolerName": "rw"}),
    ));
    assert_eq!(judged(&and(primary(), [replica.clone()])), RELEASES);
    assert_eq!(
        judged(&and(primary(), [postgres("db-2", "a", "replica")])),
        RELEASES
    );
    assert_eq!(
        judged(&and(primary(), [replica, broken])),
        "blocked needs-repair"
    );
    assert_eq!(judged(&and(primary(), [pooler])), "blocked never");
}

#[test]
fn an_operator_reacts_only_to_what_the_drainer_does() {
    let manager = json!({"longhorn.io/component": "instance-manager"});
    let longhorn = cluster(
        8,
        &[
            pod("manager-0", "a").with(labels(manager.clone())),
            keeping_one(manager),
        ],
    );
    assert_eq!(longhorn.outcome("a"), RELEASES);
    assert_eq!(longhorn.outcome("a --drainer karpenter"), "blocked never");

    let mut objects = and(primary(), [postgres("db-2", "b", "replica")]);
    objects[0] = objects[0]
        .take()
        .with(owned_by("apps/v1", "ReplicaSet", "db"));
    assert_eq!(
        cluster(8, &objects).outcome("a --drainer karpenter"),
        RELEASES
    );
    assert_eq!(
        cluster(8, &objects).outcome("a --drainer cluster-autoscaler"),
        "blocked never"
    );
}

#[test]
fn rook_releases_one_failure_domain_at_a_time() {
    let osd = |name, node: &str| {
        let own = labels(json!({"app": "rook-ceph-osd", "topology-location-host": node}));
        pod(name, node)
            .with(own)
            .with(json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}}))
    };
    let osds = || vec![osd("osd0-0", "a"), osd("osd1-0", "a"), osd("osd2-0", "b")];
    let healthy = and(
        osds(),
        [budget_over(
            "rook-ceph-osd",
            json!({"app": "rook-ceph-osd"}),
            json!({"maxUnavailable": 1}),
        )],
    );
    assert_eq!(judged(&healthy), RELEASES);
    assert_eq!(
        cluster(8, &healthy).outcome("a b"),
        "blocked needs-room operator-releases"
    );
    assert_eq!(cluster(8, &healthy).outcome("a b --rolling"), RELEASES);

    let guarded = budget_over(
        "rook-ceph-osd-host-a",
        json!({"topology-location-host": "a"}),
        json!({"maxUnavailable": 0}),
    );
    let down = osd("osd3-0", "b").with(unready_for(3600));
    assert_eq!(
        judged(&and(osds(), [guarded, down])),
        "blocked needs-repair"
    );
}

#[test]
fn strimzi_needs_its_drain_cleaner() {
    let brokers = || {
        let budget = budget_over("kafka", json!({"app": "kafka"}), json!({"minAvailable": 2}));
        vec![
            pod("kafka-0", "a"),
            pod("kafka-1", "b"),
            budget.with(owned_by("kafka.strimzi.io/v1beta2", "Kafka", "kafka")),
        ]
    };
    let rule = json!({"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    let cleaner = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "cleaner",
    )
    .with(json!({"webhooks": [{"name": "strimzi-drain-cleaner.strimzi.io", "rules": [rule]}]}));
    assert_eq!(judged(&and(brokers(), [cleaner])), RELEASES);
    assert_eq!(judged(&brokers()), "blocked never");
}

#[test]
fn kubevirt_migrates_a_machine_that_can_be_migrated() {
    let launcher = pod("launcher-0", "a")
        .with(labels(json!({"kubevirt.io/created-by": "vm"})))
        .with(owned_by("kubevirt.io/v1", "VirtualMachineInstance", "vm"));
    let machine = |room, strategy: &str, migratable: &str| {
        let rest = json!({"spec": {"evictionStrategy": strategy}, "status": {"conditions": [{"type": "LiveMigratable", "status": migratable}]}});
        outcome(
            room,
            &[
                launcher.clone(),
                object("kubevirt.io/v1", "VirtualMachineInstance", "vm").with(rest),
            ],
        )
    };
    assert_eq!(machine(8, "LiveMigrate", "True"), RELEASES);
    assert_eq!(machine(0, "LiveMigrate", "True"), "blocked needs-room");
    assert_eq!(machine(8, "LiveMigrate", "False"), "blocked never");
    assert_eq!(machine(8, "LiveMigrateIfPossible", "False"), "drains");
    assert_eq!(machine(8, "External", "False"), "unknown operator-releases");
    assert_eq!(
        judged(&[
            launcher,
            keeping_one(json!({"kubevirt.io/created-by": "vm"}))
        ]),
        RELEASES
    );
}

#[test]
fn zalandos_operator_moves_even_a_lone_master_but_with_an_outage() {
    let spilo = |name, node, role: &str| {
        stateful(name, node).with(labels(json!({"cluster-name": "db", "spilo-role": role})))
    };
    let master = || {
        vec![
            spilo("db-0", "a", "master"),
            keeping_one(json!({"spilo-role": "master"})),
        ]
    };
    let outages = |objects: &[Value]| {
        cluster(8, objects).plan("a")["workloadOutages"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(
        (judged(&master()), outages(&master())),
        (RELEASES.into(), 1)
    );
    let with_replica = and(master(), [spilo("db-1", "b", "replica")]);
    assert_eq!(
        (judged(&with_replica), outages(&with_replica)),
        (RELEASES.into(), 0)
    );
    assert_eq!(
        judged(&and(
            master(),
            [spilo("db-1", "b", "replica").with(unready_for(3600))]
        )),
        "blocked needs-repair"
    );
}

#[test]
fn openshifts_guard_pods_allow_a_roll_and_no_more() {
    let in_etcd = |it: Value| {
        it.with(json!({"metadata": {"namespace": "openshift-etcd", "ownerReferences": null}}))
    };
    let guards = cluster(
        8,
        &[
            pod("guard-0", "a"),
            pod("guard-1", "b"),
            at_least(1, "guard"),
        ]
        .map(in_etcd),
    );
    assert_eq!(guards.outcome("a b --force --rolling"), "drains");
    assert_eq!(guards.outcome("a b --force"), "blocked needs-room");
}

#[test]
fn an_unknown_operators_budget_is_no_proof_until_it_is_described() {
    let budget = at_least(1, "db").with(owned_by("example.org/v1", "Database", "db"));
    let cluster = cluster(8, &[pod("db-0", "a"), budget]);
    assert_eq!(cluster.outcome("a"), "unknown operator-releases");

    let describe = |rest: &str| {
        let head = "[[operators]]\nname = 'Example'\nbudgets = [{ owner = 'example.org' }]\nreacts-to = ['cordon']";
        cluster.write("winddown.toml", format!("{head}\n{rest}\n"));
        cluster.winddown("check -f in.json --select budget-never-allows")
    };
    assert_eq!(
        (describe("").code, cluster.outcome("a")),
        (0, RELEASES.into())
    );
    assert_eq!(
        (describe("needs = ['peer']").code, cluster.outcome("a")),
        (1, "blocked never".into())
    );
    describe("needs = ['peers']").assert_refused(&["winddown.toml:5", "ready-peer-elsewhere"]);
}
