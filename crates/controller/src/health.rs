//! What `/readyz` and `/metrics` say.

use prometheus_client::{metrics::gauge::ConstGauge, registry::Registry};
use winddown_cluster::serve::Health;

use crate::replica::Controller;

impl Health for Controller {
    /// The self-test is left out: it goes through the Service, which has only ready replicas.
    fn readiness(&self) -> (bool, String) {
        match (self.cache.is_filled(), self.served.current()) {
            (false, _) => (false, "still reading pods and nodes".into()),
            (true, None) if !self.options.observes_only => (false, "no certificate yet".into()),
            (true, _) => (true, "ok".into()),
        }
    }

    fn metrics(&self) -> Registry {
        let (own, mut all) = (&self.metrics, Registry::with_prefix("winddown"));
        self.warnings.lock().register(&mut all);
        let registry = all.sub_registry_with_prefix("controller");
        registry.register(
            "stops_recorded",
            "Stops of pods that were written down",
            own.recorded.clone(),
        );
        registry.register(
            "stops_dropped",
            "Changes of pods that came too fast to be recorded",
            self.cache.inbox.dropped.clone(),
        );
        let help = "Time taken to answer a review";
        registry.register("review_duration_seconds", help, own.review_seconds.clone());
        for (name, counters, help) in [
            (
                "reviews",
                &own.reviews,
                "Eviction reviews answered, by decision",
            ),
            (
                "phases",
                &own.phases,
                "Phases that this replica saw begin or time out",
            ),
            (
                "evictions",
                &own.evictions,
                "Evictions sent for a NodePool's phases, by result",
            ),
        ] {
            registry.register(name, help, counters.clone());
        }
        let drains = self.drains.lock().len() as i64;
        let pods = self.cache.pods.read().by_key.len() as i64;
        for (name, value, help) in [
            (
                "gate_reached",
                own.reached.get(),
                "1 if the last self-test reached the webhook",
            ),
            (
                "invalid_node_pools",
                own.bad_pools.get(),
                "NodePools with an invalid annotation",
            ),
            (
                "leader",
                self.election.leads().into(),
                "1 if this replica holds the Lease",
            ),
            ("cached_pods", pods, "Pods in this replica's cache"),
            (
                "drains",
                drains,
                "Cordoned or tainted nodes on which a drain has begun",
            ),
        ] {
            if name != "gate_reached" || !self.options.observes_only {
                registry.register(name, help, ConstGauge::new(value));
            }
        }
        all
    }
}
