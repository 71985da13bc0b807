//! The image and the chart, run as pods by the real kubelet.

use std::{env, fs, process::Command};

use serde_json::json;
use winddown_testbed::{Bed, NODE, Options, Witness, fake_node, run};

use super::stage::{CRITICAL, cordon, fake_pod, helm_program, wait_for_gate};
use crate::support::*;

const NAMESPACE: &str = "winddown";

#[track_caller]
fn shell(script: &str) -> String {
    let run = Run::of(
        Command::new("sh")
            .args(["-ec", script])
            .env("PROGRAM", PROGRAM)
            .env("HELM", helm_program())
            .current_dir(repository()),
    );
    assert_eq!(run.code, 0, "{script}: {run:#?}");
    run.stdout
}

/// `WINDDOWN_IMAGE` names an archive of `scripts/package`, in place of the program under test.
fn import_image(bed: &Bed) {
    let archive = env::var("WINDDOWN_IMAGE").unwrap_or_else(|_| {
        let [program, archive] = ["winddown", "winddown.tar"].map(|it| bed.path(it).display().to_string());
        let arch = if env::consts::ARCH == "aarch64" { "arm64" } else { "amd64" };
        let name = concat!("localhost/winddown:", env!("CARGO_PKG_VERSION"));
        shell(&format!("strip -o {program} \"$PROGRAM\"; PACKAGE_LEVEL=1 scripts/image {program} {name} {arch} >{archive}"));
        archive
    });
    shell(&format!("ctr --namespace=k8s.io images import '{archive}'"));
}

fn helm_install(chart: &str, values: &str) {
    let node = format!("--set-json='nodeSelector={{\"kubernetes.io/hostname\": \"{NODE}\"}}'");
    let image = "--set=image.repository=localhost/winddown";
    shell(&format!(
        "$HELM upgrade --install winddown {chart} -n {NAMESPACE} --wait --timeout=100s --set=replicas=1 {node} {image} {values}"
    ));
}

fn objects() -> String {
    let kinds = "deploy,rs,pods,svc,cm,secrets,sa,roles,rolebindings,leases,quota";
    shell(&format!(
        "kubectl get {kinds} -n {NAMESPACE} -o name; kubectl get clusterroles,clusterrolebindings,validatingwebhookconfigurations -o name"
    ))
}

#[test]
fn the_released_chart_is_upgraded_gates_a_drain_and_leaves_nothing() {
    run(Options::new().serving_pods().fake_kubelets(), |bed| {
        import_image(bed);
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        bed.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}));
        let before = bed.wait_for("the namespace's own objects", || {
            Some(objects())
                .filter(|it| it.contains("kube-root-ca") && it.contains("serviceaccount/default"))
        });

        helm_install("crates/winddown/tests/released-chart", "");
        wait_for_gate(bed);
        helm_install("deploy/chart", "");
        bed.wait_until("the old pod to go", || {
            bed.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods"))
                .len()
                == 1
        });
        wait_for_gate(bed);

        bed.create_all(&[
            fake_node("a"),
            fake_pod("web", "a", "", "3"),
            fake_pod("dns", "a", CRITICAL, "0"),
        ]);
        bed.wait_ready_count("/api/v1/namespaces/default/pods", 2);
        cordon(bed, "a");
        let said = shell("kubectl drain a --force --timeout=100s 2>&1");
        let stops = bed.fake_stops();
        assert!(
            said.contains("winddown")
                && stops[0].name == "web"
                && stops[0].gone.unwrap() <= stops[1].began,
            "{said} {stops:?}"
        );
        bed.wait_until("the record", || {
            winddown("why default/web -o json")
                .stdout
                .contains("\"evicted\"")
        });

        helm_install("deploy/chart", "--set=observeOnly=true");
        assert!(!objects().contains("validatingwebhookconfiguration"));
        assert!(
            winddown("why default/web -o json")
                .stdout
                .contains("\"evicted\""),
            "an upgrade keeps the records"
        );
        shell(&format!("$HELM uninstall winddown -n {NAMESPACE} --wait"));
        bed.wait_until("nothing to be left", || objects() == before);
    });
}

/// The node has no image of kube-scheduler, so its two containers run as processes.
#[test]
fn the_second_scheduler_preempts_with_the_charts_rights_and_configuration() {
    run(Options::new().fake_kubelets(), |bed| {
        shell(
            "$HELM install winddown deploy/chart -n kube-system --set=scheduler.enabled=true,scheduler.image=scheduler",
        );
        let kubeconfig = bed.kubeconfig_for_account("kube-system", "winddown-scheduler");
        let config = bed.get("/api/v1/namespaces/kube-system/configmaps/winddown-scheduler")["data"]["scheduler.yaml"].take();
        fs::write(
            bed.path("second.yaml"),
            format!(
                "{}\nclientConnection: {{kubeconfig: {kubeconfig:?}}}\n",
                config.as_str().unwrap()
            ),
        )
        .unwrap();
        let sized = |name, spec| {
            Witness::new(name)
                .with_container(json!({"resources": {"requests": {"cpu": "32"}}}))
                .with(json!({"spec": spec}))
                .pod()
        };
        bed.create_all(&[fake_node("a"), sized("low", json!({"nodeName": "a"}))]);
        let start = |log, command: &mut Command| {
            command
                .stderr(fs::File::create(bed.log_path(log)).unwrap())
                .spawn()
                .unwrap()
        };
        let mut extender = start(
            "extender",
            Command::new(PROGRAM)
                .args(["extender", "--policy=keep-budgets"])
                .env("KUBECONFIG", &kubeconfig),
        );
        bed.wait_until("the extender", || bed.log("extender").contains("started"));
        let mut scheduler = start(
            "second",
            Command::new("kube-scheduler")
                .args(["--secure-port=0", "--config"])
                .arg(bed.path("second.yaml")),
        );
        bed.create(&sized(
            "high",
            json!({"nodeName": null, "schedulerName": "winddown", "priorityClassName": CRITICAL}),
        ));
        bed.wait_ready("default", "high");
        assert!(
            !bed.log("extender").contains("forbidden"),
            "{}",
            bed.log("extender")
        );
        for process in [&mut extender, &mut scheduler] {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    });
}
