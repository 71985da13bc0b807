//! Prometheus metrics. Every label takes one of a few fixed words.

use std::time::Duration;

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::{Controller, turns::News};

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    reviews: Counters,
    review_seconds: Histogram,
    phases: Counters,
    evictions: Counters,
    pub reached: Gauge,
    pub bad_pools: Gauge,
    leader: Gauge,
    pods: Gauge,
    drains: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("winddown_controller");
        macro_rules! add {
            ($metric:expr, $name:literal, $help:literal) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        let buckets = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 1.5];
        Self {
            reviews: add!(
                Counters::default(),
                "reviews",
                "Eviction reviews answered, by decision"
            ),
            review_seconds: add!(
                Histogram::new(buckets),
                "review_duration_seconds",
                "Time taken to answer a review"
            ),
            phases: add!(
                Counters::default(),
                "phases",
                "Phases that this replica saw begin or time out"
            ),
            evictions: add!(
                Counters::default(),
                "evictions",
                "Evictions sent for a NodePool's phases, by result"
            ),
            reached: add!(
                Gauge::default(),
                "gate_reached",
                "1 if the last self-test reached the gate"
            ),
            bad_pools: add!(
                Gauge::default(),
                "invalid_node_pools",
                "NodePools with an invalid annotation"
            ),
            leader: add!(
                Gauge::default(),
                "leader",
                "1 if this replica holds the Lease"
            ),
            pods: add!(
                Gauge::default(),
                "cached_pods",
                "Pods in this replica's cache"
            ),
            drains: add!(
                Gauge::default(),
                "drains",
                "Marked nodes on which a drain has begun"
            ),
            registry,
        }
    }
}

impl Metrics {
    pub fn count_review(&self, decision: &'static str, took: Duration) {
        self.reviews.get_or_create(&[("decision", decision)]).inc();
        self.review_seconds.observe(took.as_secs_f64());
    }

    pub fn count_phase(&self, news: &News) {
        let event = match news {
            News::PhaseBegan(_) => "began",
            News::PhaseTimedOut(_) => "timed-out",
        };
        self.phases.get_or_create(&[("event", event)]).inc();
    }

    pub fn count_eviction(&self, result: &'static str) {
        self.evictions.get_or_create(&[("result", result)]).inc();
    }
}

impl Controller {
    pub fn metrics_text(&self) -> String {
        let (metrics, mut text) = (&self.metrics, String::new());
        metrics.leader.set(self.lease.lock().leads().into());
        metrics.pods.set(self.cache.read().pod_count() as i64);
        metrics.drains.set(self.drains.lock().len() as i64);
        encode(&mut text, &metrics.registry).expect("a String takes any text");
        text
    }
}
