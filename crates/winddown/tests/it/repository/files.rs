//! Templates, variables, ignored files and environments.

use super::*;
use crate::support::Folder;

const HEAD: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: other}\n";
const CHECK: &str = "check -f . -o json";

#[test]
fn what_was_never_an_object_is_passed_over_and_listed() {
    for (name, text, reason) in [
        (
            "go.yaml",
            format!("{HEAD}{{{{- if .On }}}}\nspec: {{}}\n{{{{- end }}}}\n"),
            "templated",
        ),
        (
            "jinja.yaml",
            format!("{HEAD}spec:\n  replicas: \"{{{{ count }}}}\"\n"),
            "templated",
        ),
        (
            "hidden.yaml",
            format!("# {{{{ if .On }}}}\n{HEAD}# {{{{ end }}}}\n"),
            "templated",
        ),
        (
            "sed.yaml",
            format!("{HEAD}spec:\n  replicas: __COUNT__\n"),
            "templated",
        ),
        (
            "envsubst.yaml",
            format!("{HEAD}spec:\n  replicas: $COUNT\n"),
            "templated",
        ),
        (
            "brackets.yaml",
            format!("{HEAD}spec:\n  replicas: ((count))\n"),
            "templated",
        ),
        (
            "kubelet.yaml",
            kubelet("shutdownGracePeriod: '{{ grace }}'"),
            "templated",
        ),
        (
            "ingress.yaml",
            "kind: Deployment\nreplicaCount: 2\n".into(),
            "not Kubernetes",
        ),
        ("app.yaml.j2", HEAD.into(), "templated"),
        (
            "values.yaml",
            "kind: Deployment\nevictionHard: {}\n".into(),
            "Helm values",
        ),
        (
            "secret.yaml",
            "kind: ENC[AES256_GCM,data:a]\nsops: {}\n".into(),
            "encrypted",
        ),
        (
            "bundle.yaml",
            format!("{HEAD}spec:\n  replicas: <redacted>\n"),
            "redacted",
        ),
        (
            "playbook.yml",
            "- hosts: all\n  tasks: [\n".into(),
            "not Kubernetes",
        ),
        (
            "package.json",
            "{\"name\": \"site\"}".into(),
            "not Kubernetes",
        ),
    ] {
        let folder = Folder::with([
            ("web.yaml", web(1)),
            (name, text),
            ("README.md", HEAD.into()),
        ]);
        let run = folder.winddown(CHECK);
        assert_eq!(passed_over(&run), [format!("{name}: {reason}")]);
        assert_eq!((run.code, findings(&run)), (1, vec![BLOCKS.into()]));
        folder
            .winddown("check -f . --strict")
            .assert_refused(&[name]);
        assert_eq!(
            folder
                .winddown(&format!("check -f . --strict --exclude {name}"))
                .code,
            1
        );
    }
}

#[test]
fn a_broken_manifest_and_a_named_template_are_errors_with_their_line() {
    let broken = format!("{HEAD}note: '{{{{ $labels.pod }}}}'\nspec:\n  replicas: many\n");
    Folder::with([("a.yaml", broken)])
        .winddown(CHECK)
        .assert_refused(&["a.yaml:6"]);
    let folder = Folder::with([("a.yaml", format!("{HEAD}spec:\n  replicas: $COUNT\n"))]);
    folder
        .winddown("check -f a.yaml")
        .assert_refused(&["a.yaml:5"]);
    assert!(
        folder
            .winddown("check -f .")
            .stdout
            .contains("Nothing was checked")
    );
}

#[test]
fn a_variable_takes_its_default_and_is_otherwise_unknown() {
    let check = |text: String| Folder::with([("web.yaml", text)]).winddown(CHECK);
    let sized = |replicas: &str| web(7).replace("replicas: 7", &format!("replicas: '{replicas}'"));
    assert_eq!(findings(&check(sized("${COUNT:=1}"))), [BLOCKS]);
    assert!(findings(&check(sized("${COUNT:-2}"))).is_empty());
    for unknown in [
        sized("${COUNT}"),
        web(1).replace("minAvailable: 1", "minAvailable: '${COUNT}'"),
    ] {
        let run = check(unknown.clone());
        assert!(
            findings(&run).is_empty() && run.stdout.contains("not checked for budget-never-allows"),
            "{run:#?}"
        );
        let plan = Folder::with([("web.yaml", unknown)]).winddown("plan drain node -f . -o json");
        assert_eq!(plan.json()["verdict"], "unknown");
    }
    assert_eq!(
        findings(&check(
            sized("${COUNT}").replace("minAvailable: 1", "maxUnavailable: 0")
        )),
        [BLOCKS]
    );
}

#[test]
fn ignored_and_excluded_files_are_not_read() {
    for (name, text) in [
        (".gitignore", "old/\n"),
        ("winddown.toml", "exclude = [\"old/**\"]\n"),
    ] {
        let folder = Folder::with([("web.yaml", web(2)), ("old/web.yaml", web(1))]);
        assert_eq!(folder.winddown(CHECK).code, 1);
        folder.write(name, text);
        assert_eq!(folder.winddown(CHECK).code, 0);
    }
    Folder::with([("a.yaml", web(2))])
        .winddown("check -f . --exclude [a")
        .assert_refused(&["exclude"]);
}

#[test]
fn each_environment_is_judged_on_its_own_with_what_they_share() {
    let deployment = |replicas| workload("Deployment", "web", replicas, "");
    let together = Folder::with([
        ("production/web.yaml", web(1)),
        ("staging/web.yaml", web(2)),
    ]);
    let apart = Folder::with([
        ("apps/production/web.yaml", deployment(1)),
        ("apps/staging/web.yaml", deployment(2)),
        ("budgets/web.yaml", budget("web", "minAvailable: 1")),
    ]);
    assert_eq!(
        findings(&together.winddown(CHECK)),
        [format!("{BLOCKS} production")]
    );
    assert_eq!(
        findings(&apart.winddown(CHECK)),
        [format!("{BLOCKS} apps/production")]
    );
}

#[test]
fn the_logs_in_a_cluster_info_dump_are_skipped() {
    let list = |kind: &str, item: &str| {
        format!("{{\"kind\": \"{kind}List\", \"apiVersion\": \"v1\", \"items\": [{item}]}}\n")
    };
    let pod = r#"{"metadata": {"name": "web"}, "spec": {"nodeName": "a"}}"#;
    let log = b"==== START logs for container c of pod a/b ====\n{\"level\": \xff==== END logs for container c of pod a/b ====\n";
    let dump = [
        list("Node", r#"{"metadata": {"name": "a"}}"#).as_bytes(),
        log,
        list("Pod", pod).as_bytes(),
    ]
    .concat();
    let run = Folder::with([("dump.txt", dump)]).winddown("plan drain a --force -f dump.txt");
    assert!(run.code == 0 && run.stdout.contains("web"), "{run:#?}");
}

#[test]
fn a_template_inside_a_config_map_does_not_excuse_a_broken_object() {
    let map = "---\napiVersion: v1\nkind: ConfigMap\ndata:\n  alert: |\n    {{ range .Alerts }}\n";
    let folder = Folder::with([("a.yaml", format!("{HEAD}spec:\n  replicas: two\n{map}"))]);
    folder.winddown(CHECK).assert_refused(&["a.yaml:5"]);
}

#[test]
fn environments_are_told_apart_by_a_word_in_their_names() {
    let deployment = |replicas| workload("Deployment", "web", replicas, "");
    let flat = Folder::with([
        ("deploy-prod.yaml", deployment(3)),
        ("deploy-staging.yaml", deployment(4)),
        ("pdb-prod.yaml", budget("web", "minAvailable: 3")),
        ("pdb-staging.yaml", budget("web", "minAvailable: 2")),
    ]);
    assert_eq!(
        findings(&flat.winddown(CHECK)),
        [format!("{BLOCKS} deploy-prod.yaml")]
    );
    let named = |name| budget("web", "minAvailable: 1").replace("name: web", name);
    let shared = Folder::with([
        ("common/web.yaml", deployment(3)),
        ("production/pdb.yaml", named("name: one")),
        ("staging/pdb.yaml", named("name: other")),
    ]);
    assert_eq!(findings(&shared.winddown(CHECK)), [""; 0]);
}

#[test]
fn the_kubelet_settings_of_some_nodes_do_not_hide_those_of_others() {
    let talos = |role, total| {
        format!(
            "machine: {{type: {role}, kubelet: {{extraConfig: {{shutdownGracePeriod: {total}}}}}}}"
        )
    };
    let soft = "eviction-soft=memory.available<1Gi";
    for files in [
        [
            ("controlplane.yaml", talos("controlplane", "5s")),
            ("worker.yaml", talos("worker", "60s")),
        ],
        [
            ("a/config.yaml", format!("kubelet-arg: [{soft}]")),
            (
                "b/config.yaml",
                format!("kubelet-arg: [{soft}, eviction-soft-grace-period=memory.available=1m]"),
            ),
        ],
    ] {
        let found = findings(&Folder::with(files).winddown(CHECK));
        assert!(
            found.contains(&"error kubelet-config-invalid".into()),
            "{found:?}"
        );
    }
}

#[test]
fn a_default_is_taken_unless_the_container_sets_the_variable_and_no_fix_drops_it() {
    let hooked = |env| {
        let container = format!(
            "{{name: main, env: [{env}], lifecycle: {{preStop: {{exec: {{command: [sh, -c, 'sleep ${{WAIT:-60}}']}}}}}}}}"
        );
        format!(
            "{HEAD}spec: {{template: {{spec: {{terminationGracePeriodSeconds: '${{A:=${{B:=30}}}}', containers: [{container}]}}}}}}\n"
        )
    };
    let folder = Folder::with([("a.yaml", hooked(""))]);
    assert_eq!(
        findings(&folder.winddown(&format!("{CHECK} --fix"))),
        ["error prestop-exceeds-grace"]
    );
    assert_eq!(
        std::fs::read_to_string(folder.path().join("a.yaml")).unwrap(),
        hooked("")
    );
    folder.write("a.yaml", hooked("{name: WAIT, value: '5'}"));
    assert_eq!(findings(&folder.winddown(CHECK)), [""; 0]);
}
