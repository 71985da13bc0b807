//! A NodePool's annotations, on the real kubelet.

use serde_json::json;
use winddown_testbed::{NODE, Options, Witness, fake_node};

use super::{karpenter, stage::*};

const RESERVE: &str = "winddown/termination-grace-period-critical-pods";

#[test]
fn under_karpenter_a_critical_pod_stops_after_a_stubborn_one_and_inside_its_reserve() {
    winddown_testbed::run(Options::new().node().fake_kubelets(), |bed| {
        bed.create(&Witness::new("stubborn").grace(36).ignores_sigterm().pod());
        bed.create(
            &Witness::new("critical")
                .grace(10)
                .stops_in(3.0)
                .priority_class(CRITICAL)
                .pod(),
        );
        let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
        bed.create(
            &Witness::new("tolerant")
                .priority_class("system-node-critical")
                .with(tolerant)
                .pod(),
        );
        install(bed, json!({}));
        let replica = Replica::at_url(bed, 8443, &[]);
        wait_for_gate(bed);

        // The definitions arrive after the controller has started.
        karpenter::define_kinds(bed);
        karpenter::create_pool(bed, "spot", json!({RESERVE: "15s"}), Some("40s"));
        karpenter::create_pool(bed, "typo", json!({RESERVE: "15"}), Some("40s"));
        karpenter::adopt(bed, NODE, "spot", Some("40s"));
        for (node, pool) in [("warned", "spot"), ("guarded", "spot"), ("invalid", "typo")] {
            bed.create(&fake_node(node));
            karpenter::adopt(bed, node, pool, Some("40s"));
        }
        let mut protected = fake_pod("protected", "guarded", "", "0");
        protected["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] = "true".into();
        let others = [
            ("budgeted", "guarded", ""),
            ("last", "guarded", CRITICAL),
            ("on-warned", "warned", ""),
        ];
        bed.create_all(&others.map(|(name, node, class)| fake_pod(name, node, class, "0")));
        bed.create_all(&[protected, fake_pod("on-invalid", "invalid", "", "0")]);
        bed.kubectl(&[
            "create",
            "pdb",
            "none",
            "--selector=app=budgeted",
            "--min-available=1",
        ]);
        let status = json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
        bed.patch(
            "/apis/policy/v1/namespaces/default/poddisruptionbudgets/none/status",
            &json!({"status": status}),
        );
        bed.wait_ready_count("/api/v1/pods", 8);
        assert!(event(bed, "typo", "InvalidAnnotation").contains("\"15\" is not a duration"));

        // Nobody but the controller drains the fake nodes.
        karpenter::taint(bed, "warned");
        karpenter::commit(bed, "invalid");
        karpenter::commit(bed, "guarded");
        event(bed, "budgeted", "EvictionRefused");
        let began = karpenter::commit(bed, NODE);
        karpenter::drain(bed, NODE, began + 40.0);

        let (stubborn, critical) = (bed.notes("stubborn"), bed.notes("critical"));
        assert!(
            stubborn.exit.is_none() && (10.0..25.0).contains(&stubborn.stopping_seconds()),
            "{stubborn:?}"
        );
        assert!(
            critical.asked_to_stop() > stubborn.last_alive,
            "{critical:?} {stubborn:?}"
        );
        assert!(
            critical.exit.is_some_and(|exit| exit < began + 40.0),
            "{critical:?} from {began}"
        );
        assert!(event(bed, "stubborn", "EvictedInPhase").contains("it asked for 36 s"));

        // The reserve begins although two pods could not go.
        bed.wait_gone("default", "last");
        let last = &bed.fake_stops()[0];
        assert!(
            last.name == "last" && last.grace <= 15 && last.began > stubborn.asked_to_stop() + 10.0,
            "{last:?}"
        );
        assert!(event(bed, "guarded", "GraceExceedsPhase").contains("default/last"));
        for pod in [
            "tolerant",
            "protected",
            "budgeted",
            "on-warned",
            "on-invalid",
        ] {
            assert!(!is_stopping(bed, pod), "{pod} was evicted");
        }
        assert_eq!(replica.metric("invalid_node_pools"), 1.0);
        assert!(replica.metric(r#"evictions_total{result="budget"}"#) > 0.0);
    });
}
