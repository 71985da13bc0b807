//! On nodes whose NodePool asks for it, the leader evicts each phase with a grace that fits.
//!
//! It only ever evicts, so budgets hold. Deleting a pod at the deadline stays Karpenter's business.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::sync::Semaphore;
use winddown_cluster::{ErrorKind, StopOptions, resource_of};
use winddown_core::{
    drainer::Drainer,
    model::{Node, Pod},
    stop::{self, Action, Notice, Refusal, Reply, Request, Spec},
    wording::some_of,
};
use winddown_input::Kind;

use crate::replica::{Controller, Drain};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const CONCURRENT_REQUESTS: usize = 32;
/// Other webhooks may take this long.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn evict(controller: Arc<Controller>) {
    let cluster = controller.cluster.with_timeout(EVICTION_TIMEOUT);
    let places = Semaphore::new(CONCURRENT_REQUESTS);
    let send = async |(pod, request, node, spec): (Pod, Request, Arc<Node>, Spec)| {
        let _place = places.acquire().await;
        // A tracked pod keeps most of its first status.
        let latest = controller
            .cache
            .pods
            .read()
            .by_key
            .get(&pod.key())
            .map(|it| it.unpack());
        let latest = latest
            .filter(|it| it.meta.uid == pod.meta.uid)
            .unwrap_or_else(|| pod.clone());
        if let Ok(Some(message)) = controller.hold_for_outage(&latest, &node, &spec).await {
            let refusal = Refusal {
                kind: ErrorKind::Admission,
                message,
                was_answered: true,
            };
            return controller.record(&pod, Reply::Refused(refusal));
        }
        let request = request.sent_at(controller.clock.now());
        let options = StopOptions {
            grace_seconds: request.grace_override(),
            dry_run: false,
        };
        controller.record(&pod, request.reply(cluster.evict(&pod, options).await));
    };
    let (mut ticks, mut requests) = (tokio::time::interval(LOOK_EVERY), FuturesUnordered::new());
    loop {
        tokio::select! {
            _ = ticks.tick() => for (node, spec) in controller.nodes_to_evict_on() {
                let due = controller.step(&node, spec.clone()).into_iter();
                requests.extend(due.map(|(pod, request)| send((pod, request, node.clone(), spec.clone()))));
            },
            Some(()) = requests.next() => {}
        }
    }
}

impl Controller {
    /// The taint has to be there too, or the evicted pods' replacements would come back.
    fn nodes_to_evict_on(&self) -> Vec<(Arc<Node>, Spec)> {
        if !self.cache.is_current() || !self.election.leads() {
            return Vec::new();
        }
        let nodes = self.cache.nodes.read();
        let tainted = nodes
            .by_name
            .values()
            .filter(|it| Drainer::of(it) == Some(Drainer::Karpenter));
        let spec = |node: &Node| {
            self.cache
                .with_membership(node, |it| self.spec_of(Drainer::Karpenter, &it))
        };
        tainted
            .map(|node| (node.clone(), spec(node)))
            .filter(|it| it.1.leader_evicts())
            .collect()
    }

    fn step(&self, node: &Node, spec: Spec) -> Vec<(Pod, Request)> {
        self.with_drain(node, spec, None, |drain, view, now| {
            let step = stop::step(&mut drain.state, view, now);
            self.warn_of_early_deletes(node, drain);
            let requests = step.actions.into_iter().filter_map(|action| match action {
                Action::Evict(request) => {
                    Some((drain.state.pods()[request.pod].pod.clone(), request))
                }
                _ => None,
            });
            (requests.collect(), step.notices)
        })
    }

    fn warn_of_early_deletes(&self, node: &Node, drain: &mut Drain) {
        let early = some_of(drain.state.names(drain.state.deleted_early()));
        if !early.is_empty() && drain.reported.insert(node.meta.uid.clone()) {
            let message = format!(
                "Karpenter may delete {early} before earlier phases end: it starts each pod's own \
                 terminationGracePeriodSeconds before the deadline. Shorten that, or keep more time for the phase"
            );
            self.events.warning(
                &resource_of(Kind::Node),
                &node.meta,
                "GraceExceedsPhase",
                message,
            );
        }
    }

    fn record(&self, pod: &Pod, reply: Reply) {
        let notice = self
            .drains
            .lock()
            .get_mut(&pod.node)
            .and_then(|Drain { state, .. }| {
                state.record(state.position_of(pod)?, reply.clone(), self.clock.now())
            });
        let kind = resource_of(Kind::Pod);
        match reply {
            Reply::Accepted(grace) => {
                self.metrics.count_eviction("accepted");
                let cut = grace.limited_by.map(|by| {
                    format!(" (it asked for {} s; limited by {by})", pod.grace_seconds())
                });
                let message = format!(
                    "Evicted in its phase with {} s of grace{}",
                    grace.seconds,
                    cut.unwrap_or_default()
                );
                self.events
                    .normal(&kind, &pod.meta, "EvictedInPhase", message);
            }
            Reply::Refused(refusal) if refusal.kind != ErrorKind::NotFound => {
                self.metrics.count_eviction(match refusal.kind {
                    ErrorKind::Budget => "budget",
                    ErrorKind::Admission => "admission",
                    _ => "error",
                });
                let outlook = match notice {
                    Some(Notice::Refused(_)) => "Still trying",
                    Some(Notice::RefusedForGood(_)) => "Left to Karpenter",
                    _ => return,
                };
                self.events.warning(
                    &kind,
                    &pod.meta,
                    "EvictionRefused",
                    format!("{outlook}: {}", refusal.message),
                );
            }
            _ => {}
        }
    }
}
