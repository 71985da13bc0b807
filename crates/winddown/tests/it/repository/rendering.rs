//! Overlays and charts, with the real Kustomize and Helm.

use std::{env, fs, path::PathBuf, process::Command};

use winddown_testbed::{Options, skip};

use super::*;
use crate::support::{Folder, PROGRAM};

/// With only these programs' folders on the path.
fn check(folder: &Folder, programs: &[PathBuf], flags: &str) -> Run {
    let mut command = Command::new(PROGRAM);
    command
        .args(["check", "-f", "."])
        .args(flags.split(' '))
        .current_dir(folder.path());
    Run::of(command.env("PATH", env::join_paths(programs).unwrap()))
}

fn programs(test: &str) -> Option<[PathBuf; 2]> {
    let kubernetes = Options::new().programs_folder();
    let helm = kubernetes.join("../../helm/bin");
    let are_installed = kubernetes.join("kubectl").exists() && helm.join("helm").exists();
    if !are_installed {
        skip(
            test,
            "kubectl or Helm is missing (scripts/test installs them)",
        );
    }
    are_installed.then_some([kubernetes, helm])
}

fn overlays() -> Folder {
    let patch = |needed| {
        format!(
            "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {{name: web}}\nspec:\n  minAvailable: {needed}\n"
        )
    };
    let overlay = |name| {
        format!(
            "namePrefix: {name}-\nresources: [../base, 'https://example.invalid/crds.yaml']\npatches: [{{path: budget.yaml}}]\n"
        )
    };
    Folder::with([
        ("base/kustomization.yaml", "resources: [web.yaml]\n".into()),
        (
            "base/web.yaml",
            workload("Deployment", "web", 2, "") + &budget("web", "minAvailable: 5"),
        ),
        ("production/kustomization.yaml", overlay("production")),
        ("production/budget.yaml", patch(2)),
        ("staging/kustomization.yaml", overlay("staging")),
        ("staging/budget.yaml", patch(1)),
    ])
}

#[test]
fn each_overlay_is_rendered_and_findings_point_at_its_patch() {
    let Some(programs) = programs("overlays") else {
        return;
    };
    let folder = overlays();
    let run = check(&folder, &programs, "-o json");
    assert_eq!(findings(&run), [format!("{BLOCKS} production")]);
    assert_eq!(
        passed_over(&run),
        ["https://example.invalid/crds.yaml: remote"]
    );
    let sarif = check(&folder, &programs, "-o sarif").json();
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert!(
        place["artifactLocation"]["uri"] == "production/budget.yaml"
            && place["region"]["startLine"] == 5,
        "{place}"
    );
}

#[test]
fn without_kustomize_a_patch_is_no_object_and_nothing_is_an_error() {
    let run = check(&overlays(), &[], "-o json");
    assert_eq!(
        findings(&run),
        ["warning budget-never-allows production staging"]
    );
    assert!(
        run.stdout.contains("Install kustomize or kubectl")
            && passed_over(&run).contains(&"staging/budget.yaml: for patching".into())
    );
}

#[test]
fn a_plugin_is_not_run_and_a_fix_goes_into_the_base() {
    let Some(programs) = programs("plugins") else {
        return;
    };
    let plugin = "apiVersion: example.com/v1\nkind: Secrets\nmetadata:\n  name: a\n  annotations:\n    config.kubernetes.io/function: 'exec: {path: ./run}'\n";
    let hook =
        "containers: [{name: main, image: app, lifecycle: {preStop: {sleep: {seconds: 60}}}}]";
    let folder = Folder::with([
        (
            "app/kustomization.yaml",
            "resources: [../web.yaml]\ngenerators: [secrets.yaml]\n".to_owned(),
        ),
        ("app/secrets.yaml", plugin.into()),
        (
            "web.yaml",
            format!(
                "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\nspec:\n  template:\n    spec:\n      {hook}\n"
            ),
        ),
    ]);
    let run = check(&folder, &programs, "--fix -o json");
    assert_eq!(
        passed_over(&run),
        ["app/secrets.yaml: for a Kustomize plugin"]
    );
    assert!(
        fs::read_to_string(folder.path().join("web.yaml"))
            .unwrap()
            .contains("terminationGracePeriodSeconds"),
        "{run:#?}"
    );
}

#[test]
fn a_chart_is_rendered_and_findings_point_at_its_template() {
    let Some(programs) = programs("charts") else {
        return;
    };
    let folder = Folder::with([
        (
            "shop/Chart.yaml",
            "apiVersion: v2\nname: web\nversion: 1.0.0\n".to_owned(),
        ),
        ("shop/values.yaml", "replicas: 1\n".into()),
        (
            "shop/templates/web.yaml",
            "kind: ServiceAccount\napiVersion: v1\nmetadata: {name: first}\n---\n".to_owned()
                + &web(7).replace("replicas: 7", "replicas: {{ .Values.replicas }}"),
        ),
    ]);
    let text = check(&folder, &programs, "-o text").stdout;
    assert!(
        text.contains("web.yaml:") && !text.contains("ServiceAccount"),
        "{text}"
    );
    let run = check(&folder, &programs, "-o json");
    assert_eq!(findings(&run), [format!("{BLOCKS} shop")]);
    assert_eq!(
        run.json()["findings"][0]["files"][0],
        "shop/templates/web.yaml"
    );
    assert!(
        check(&folder, &[], "-o json")
            .stdout
            .contains("Install helm")
    );
}

#[test]
fn a_fix_leaves_alone_a_value_that_the_overlay_replaces() {
    let Some(programs) = programs("patched values") else {
        return;
    };
    let hook = "name: main, lifecycle: {preStop: {sleep: {seconds: 45}}}";
    let base = workload("Deployment", "web", 1, "terminationGracePeriodSeconds: 120")
        .replace("name: main", hook);
    let patch =
        "- {op: replace, path: /spec/template/spec/terminationGracePeriodSeconds, value: 10}";
    let folder = Folder::with([
        ("base/kustomization.yaml", "resources: [web.yaml]".into()),
        ("base/web.yaml", base.clone()),
        (
            "prod/kustomization.yaml",
            format!(
                "{{resources: [../base], patches: [{{target: {{kind: Deployment}}, patch: '{patch}'}}]}}"
            ),
        ),
    ]);
    let run = check(&folder, &programs, "--fix -o json");
    assert_eq!(findings(&run), ["error prestop-exceeds-grace prod"]);
    assert_eq!(
        fs::read_to_string(folder.path().join("base/web.yaml")).unwrap(),
        base
    );
}

#[test]
fn a_kustomization_of_budgets_is_judged_with_the_workloads_of_another() {
    let Some(programs) = programs("shared budgets") else {
        return;
    };
    let folder = Folder::with([
        ("apps/kustomization.yaml", "resources: [web.yaml]".into()),
        ("apps/web.yaml", workload("Deployment", "web", 1, "")),
        (
            "apps/unused.yaml",
            "apiVersion: apps/v1\nkind: Deployment\nspec: {replicas: 2}\n".into(),
        ),
        (
            "policies/kustomization.yaml",
            "resources: [web.yaml]".into(),
        ),
        ("policies/web.yaml", budget("web", "minAvailable: 1")),
    ]);
    let run = check(&folder, &programs, "-o json");
    assert_eq!(findings(&run), [format!("{BLOCKS} apps")]);
    assert_eq!(passed_over(&run), ["apps/unused.yaml: for patching"]);
}
