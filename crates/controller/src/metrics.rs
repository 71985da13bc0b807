//! Prometheus metrics. Every label takes one of a few fixed words.

use std::time::Duration;

use prometheus_client::metrics::{
    counter::Counter, family::Family, gauge::Gauge, histogram::Histogram,
};

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    pub reviews: Counters,
    pub review_seconds: Histogram,
    pub phases: Counters,
    pub evictions: Counters,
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
