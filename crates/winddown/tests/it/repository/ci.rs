//! `--fail-on`, baselines and `--with`.

use super::*;
use crate::support::Folder;

#[test]
fn fail_on_sets_the_least_severity_that_fails() {
    let folder = Folder::with([("a.yaml", budget("web", "maxUnavailable: 0"))]);
    let codes = ["error", "warning", "note"]
        .map(|it| folder.winddown(&format!("check -f . --fail-on {it}")).code);
    assert_eq!(codes, [0, 1, 1]);
}

#[test]
fn a_baseline_survives_moved_lines_and_hides_nothing_new() {
    let folder = Folder::with([("web.yaml", web(1))]);
    let check = || folder.winddown("check -f . --strict --baseline known.json -o json");
    check().assert_refused(&["known.json"]);
    folder
        .winddown("check -f . --write-baseline web.yaml")
        .assert_refused(&["is not a baseline"]);
    assert_eq!(
        folder
            .winddown("check -f . --write-baseline known.json")
            .code,
        0
    );

    folder.write(
        "web.yaml",
        format!(
            "# moved\n\n{}",
            web(2).replace("minAvailable: 1", "minAvailable: 2")
        ),
    );
    assert_eq!(
        (check().code, &check().json()["baseline"]["known"]),
        (0, &1.into())
    );
    folder.write("api.yaml", web(1).replace("web", "api"));
    assert_eq!((check().code, findings(&check())), (1, vec![BLOCKS.into()]));
}

#[test]
fn a_change_is_laid_over_the_cluster_for_check_and_plans() {
    let cluster = node("a", 2) + &node("b", 2) + &web(2);
    let large = "containers: [{name: main, image: app, resources: {requests: {cpu: 2}}}]";
    for (change, check, drain) in [
        (workload("Deployment", "web", 2, ""), 0, 0),
        (workload("Deployment", "web", 1, ""), 1, 1),
        (budget("web", "minAvailable: 2"), 1, 1),
        (
            workload("Deployment", "web", 3, "") + &budget("web", "minAvailable: 2"),
            0,
            0,
        ),
        (
            workload("Deployment", "web", 3, large) + &budget("web", "minAvailable: 2"),
            0,
            1,
        ),
    ] {
        let folder = Folder::with([("cluster.yaml", &cluster), ("change/web.yaml", &change)]);
        let code = |command| {
            folder
                .winddown(&format!("{command} -f cluster.yaml --with change"))
                .code
        };
        assert_eq!(
            [code("check"), code("plan drain a b --rolling")],
            [check, drain],
            "{change}"
        );
    }
    let folder = Folder::with([
        ("cluster.yaml", cluster),
        ("all/a/web.yaml", web(1)),
        ("all/b/web.yaml", web(2)),
    ]);
    folder
        .winddown("check -f cluster.yaml --with all")
        .assert_refused(&["more than once"]);
}

#[test]
fn a_baseline_follows_a_renamed_environment_but_not_a_fault_that_moves_to_another() {
    let folder = Folder::with([("a/web.yaml", web(1))]);
    folder.winddown("check -f . --write-baseline known.json");
    let code = || folder.winddown("check -f . --baseline known.json").code;
    folder.write("b/web.yaml", web(2));
    assert_eq!(code(), 0);
    folder.winddown("check -f . --write-baseline known.json");
    std::fs::rename(folder.path().join("a"), folder.path().join("c")).unwrap();
    assert_eq!(code(), 0);
    folder.write("a/web.yaml", web(2));
    assert_eq!(code(), 1);
}

#[test]
fn an_edited_export_of_a_budget_is_judged_by_its_spec() {
    let status = "status: {observedGeneration: 1, disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1, expectedPods: 2}";
    let exported = |fields| {
        with(budget("web", fields), status).replace("name: web", "name: web, uid: a, generation: 1")
    };
    let pods = [0, 1].map(|at| {
        replica("web", at, "a", "").replace("controller: true", "controller: true, uid: b")
    });
    let folder = Folder::with([
        (
            "cluster.yaml",
            node("a", 2) + &node("b", 2) + &pods.concat() + &exported("minAvailable: 1"),
        ),
        ("change.yaml", exported("minAvailable: 2")),
    ]);
    let code = |flags| {
        folder
            .winddown(&format!("plan drain a -f cluster.yaml {flags}"))
            .code
    };
    assert_eq!([code(""), code("--with change.yaml")], [0, 1]);
}
