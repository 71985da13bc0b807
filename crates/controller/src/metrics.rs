//! Prometheus metrics.

use std::time::Duration;

use prometheus_client::metrics::{
    counter::Counter, family::Family, gauge::Gauge, histogram::Histogram,
};
use prometheus_client::registry::Registry;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    pub reviews: Counters,
    pub review_seconds: Histogram,
    pub phases: Counters,
    pub evictions: Counters,
    pub recorded: Counter,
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
            recorded: Counter::default(),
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

type Gauges<const LABELS: usize> = Family<[(&'static str, String); LABELS], Gauge>;

/// What the last survey of the cluster found. Each survey replaces all of it.
#[derive(Default)]
pub struct Warnings {
    pub drainable: Gauges<1>,
    pub blockers: Gauges<2>,
    pub findings: Gauges<2>,
}

impl Warnings {
    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "node_drainable",
            "1 if a drain of the node would end, 0 if not; absent if unknown",
            self.drainable.clone(),
        );
        registry.register(
            "drain_blockers",
            "Pods that would block the drain of their node",
            self.blockers.clone(),
        );
        registry.register(
            "findings",
            "Findings of winddown check",
            self.findings.clone(),
        );
    }
}
