//! Prometheus metrics. Every label takes one of a few fixed words.

use std::time::Duration;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::Registry,
};
use winddown_cluster::serve::Health;

use crate::Controller;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    reviews: Counters,
    review_seconds: Histogram,
    phases: Counters,
    evictions: Counters,
    pub reached: Gauge,
    pub bad_pools: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let (reviews, phases, evictions, reached, bad_pools) = Default::default();
        let buckets = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 1.5];
        Self {
            reviews,
            review_seconds: Histogram::new(buckets),
            phases,
            evictions,
            reached,
            bad_pools,
        }
    }
}

impl Metrics {
    pub fn count_review(&self, decision: &'static str, took: Duration) {
        self.reviews.get_or_create(&[("decision", decision)]).inc();
        self.review_seconds.observe(took.as_secs_f64());
    }

    pub fn count_phase(&self, event: &'static str) {
        self.phases.get_or_create(&[("event", event)]).inc();
    }

    pub fn count_eviction(&self, result: &'static str) {
        self.evictions.get_or_create(&[("result", result)]).inc();
    }
}

impl Health for Controller {
    /// The self-test is left out: it goes through the Service, which has only ready replicas.
    fn readiness(&self) -> (bool, String) {
        match (self.cache.is_filled(), self.served.current()) {
            (false, _) => (false, "still reading pods and nodes".into()),
            (true, None) => (false, "no certificate yet".into()),
            (true, Some(_)) => (true, "ok".into()),
        }
    }

    fn metrics(&self) -> Registry {
        let (own, mut registry) = (&self.metrics, Registry::with_prefix("winddown_controller"));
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
            registry.register(name, help, ConstGauge::new(value));
        }
        registry
    }
}
