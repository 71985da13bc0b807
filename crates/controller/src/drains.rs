//! Each node's drain: what `winddown_core::stop` is shown of it, and what is told of its phases.

use winddown_cluster::resource_of;
use winddown_core::{
    drainer::{Drainer, karpenter::Membership},
    model::{Millis, Node, Pod, Snapshot},
    stop::{Notice, Spec, State, View},
    wording::some_of,
};
use winddown_input::Kind;

use crate::replica::{Controller, Drain};

/// The chart puts these on the controller's pods.
const OWN_LABELS: [(&str, &str); 2] = [
    ("app.kubernetes.io/name", "winddown"),
    ("app.kubernetes.io/component", "controller"),
];

impl Controller {
    pub fn spec_of(&self, drainer: Drainer, member: &Membership) -> Spec {
        match member
            .deleted_at()
            .filter(|_| drainer == Drainer::Karpenter)
        {
            Some(at) => Spec::of_karpenter(member, at, &self.options.config),
            None => Spec::of_webhook(drainer, &self.options.config),
        }
    }

    pub fn is_own(&self, pod: &Pod) -> bool {
        let has = |&(key, value)| pod.meta.labels.value(key) == Some(value);
        pod.meta.namespace == self.namespace && OWN_LABELS.iter().all(has)
    }

    pub fn pods_on(&self, node: &str) -> Vec<Pod> {
        let pods = self.cache.pods.read();
        let unpacked = pods
            .by_node
            .get(node)
            .into_iter()
            .flatten()
            .map(|pod| pod.unpack());
        unpacked.filter(|pod| !self.is_own(pod)).collect()
    }

    /// Has `decide` take a step in the node's drain. `requested` is a pod that the cache may lack.
    pub fn with_drain<T>(
        &self,
        node: &Node,
        spec: Spec,
        requested: Option<&Pod>,
        decide: impl FnOnce(&mut Drain, &View, Millis) -> (T, Vec<Notice>),
    ) -> T {
        let (cached, released_at) = (
            self.pods_on(node.name()),
            self.cache.nodes.read().released_at(node.name()),
        );
        let unknown = requested.filter(|pod| cached.iter().all(|it| it.meta.uid != pod.meta.uid));
        let pods: Vec<&Pod> = cached.iter().chain(unknown).collect();
        let mut drains = self.drains.lock();
        let drain = drains.entry(node.meta.name.clone()).or_default();
        if drain.state.checkpoint().changed_at() < released_at {
            *drain = Drain::default();
        }
        drain.state.set_spec(spec);
        let known = drain.state.pods().iter().map(|it| &it.pod);
        let storage = self.cache.storage_of(known.chain(pods.iter().copied()));
        let snapshot = Snapshot {
            storage,
            ..Snapshot::default()
        };
        let (decision, notices) = decide(drain, &View::of(&pods, &snapshot), self.clock.now());
        notices
            .into_iter()
            .for_each(|notice| self.tell(node, &drain.state, notice));
        decision
    }

    fn tell(&self, node: &Node, state: &State, notice: Notice) {
        let (kind, title) = (resource_of(Kind::Node), |phase| state.order().title(phase));
        match notice {
            Notice::PhaseBegan(phase) => {
                let message = format!(
                    "Phase \"{}\" began: {}",
                    title(phase),
                    some_of(state.names(state.awaited()))
                );
                self.metrics.count_phase("began");
                self.events.normal(&kind, &node.meta, "DrainPhase", message);
            }
            Notice::PhaseTimedOut { phase, left } => {
                let left = some_of(state.names(left));
                let message = format!(
                    "Phase \"{}\" timed out; no longer waiting for {left}",
                    title(phase)
                );
                self.metrics.count_phase("timed-out");
                self.events
                    .warning(&kind, &node.meta, "DrainPhaseTimedOut", message);
            }
            _ => {}
        }
    }
}
