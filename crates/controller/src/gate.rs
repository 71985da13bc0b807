//! Decides whether an eviction may go ahead.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use http::Method;
use serde_json::Value;
use winddown_cluster::{ApiError, ErrorKind};
use winddown_core::{
    model::{Node, NodeClaim, Pod, Storage, format_text},
    order::order,
};
use winddown_input::Converter;

use crate::{
    Controller,
    cache::Cache,
    drainer::Drainer,
    events::Event,
    now,
    review::Eviction,
    rules::Rules,
    turns::{Drain, News, Turns},
};

/// Leaves time to answer before the API server stops listening.
const DECISION_TIMEOUT: Duration = Duration::from_millis(1500);
/// The chart puts these on the controller's pods.
const OWN_LABELS: [(&str, &str); 2] = [
    ("app.kubernetes.io/name", "winddown"),
    ("app.kubernetes.io/component", "controller"),
];

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// The self-test is refused, to prove that the gate was asked.
    SelfTest,
    /// Its turn is still to come.
    Held(String),
    /// The leader evicts it with a shorter grace. Once a pod is stopping, no later request hurries
    /// it.
    TakenOver(String),
    InTurn,
    /// Nobody drains its node, or the drain does not take it.
    NotDrained,
    /// From winddown, for winddown's own pod, or a dry run.
    Exempt,
    UnknownPod,
    Unsure(String),
}

impl Decision {
    /// For metrics.
    pub fn label(&self) -> &'static str {
        match self {
            Self::SelfTest => "self-test",
            Self::Held(_) => "held",
            Self::TakenOver(_) => "taken-over",
            Self::InTurn => "in-turn",
            Self::NotDrained => "not-drained",
            Self::Exempt => "exempt",
            Self::UnknownPod => "unknown-pod",
            Self::Unsure(_) => "unsure",
        }
    }
}

impl Controller {
    pub async fn decide(&self, eviction: &Eviction) -> Decision {
        match eviction {
            Eviction {
                is_self_test: true, ..
            } => Decision::SelfTest,
            // A dry run stops no pod, so its sender would wait for ever for the phase before.
            Eviction {
                is_ordered: true, ..
            }
            | Eviction {
                is_dry_run: true, ..
            } => Decision::Exempt,
            _ if !self.cache.read().is_current() => {
                Decision::Unsure("the cache is not current".to_owned())
            }
            _ => match tokio::time::timeout(DECISION_TIMEOUT, self.look_up(eviction)).await {
                Ok(decision) => {
                    decision.unwrap_or_else(|fault| Decision::Unsure(fault.to_string()))
                }
                Err(_) => Decision::Unsure("the API server is slow to answer".to_owned()),
            },
        }
    }

    /// Reads from the API server whatever the cache could be too old to show.
    async fn look_up(&self, eviction: &Eviction) -> Result<Decision> {
        let Some(pod) = self.pod_of(eviction).await? else {
            return Ok(Decision::UnknownPod);
        };
        if self.is_own(&pod) {
            return Ok(Decision::Exempt);
        }
        if pod.node.is_empty() || pod.is_terminating() || pod.is_finished() {
            return Ok(Decision::NotDrained);
        }
        let cached = self.cache.read().node(&pod.node);
        let node = match cached {
            Some(node) if self.is_settled(&pod, &node) => node,
            _ => match self.read(&format!("/api/v1/nodes/{}", pod.node)).await? {
                Some(json) => Arc::new(Converter::default().node(&json)?),
                None => return Ok(Decision::NotDrained),
            },
        };
        let Some(drainer) = Drainer::of(&node) else {
            return Ok(Decision::NotDrained);
        };
        let rules = self.rules_of(&node, drainer).await?;
        Ok(self.judge(eviction, pod, &node, &rules))
    }

    async fn read(&self, path: &str) -> Result<Option<String>, ApiError> {
        match self
            .cluster
            .send(Method::GET, path, "application/json", &Value::Null)
            .await
        {
            Err(fault) if fault.kind == ErrorKind::NotFound => Ok(None),
            reply => reply.map(Some),
        }
    }

    async fn pod_of(
        &self,
        Eviction {
            namespace,
            name,
            uid,
            ..
        }: &Eviction,
    ) -> Result<Option<Arc<Pod>>> {
        let is_meant = |pod: &Arc<Pod>| uid.as_ref().is_none_or(|uid| pod.meta.uid == *uid);
        let cached = self
            .cache
            .read()
            .pod(&format_text!("{namespace}/{name}"))
            .filter(is_meant);
        if cached.is_some() {
            return Ok(cached);
        }
        let json = self
            .read(&format!("/api/v1/namespaces/{namespace}/pods/{name}"))
            .await?;
        Ok(json
            .map(|json| Converter::default().pod(&json))
            .transpose()?
            .map(Arc::new)
            .filter(is_meant))
    }

    /// Whether a mark that has not reached the cache yet could not make the gate refuse the pod.
    fn is_settled(&self, pod: &Pod, node: &Node) -> bool {
        let neighbours = {
            let cache = self.cache.read();
            match Drainer::of(node) {
                Some(Drainer::Karpenter) => return true,
                _ if cache.karpenter_of(node).is_some() => return false,
                Some(_) => return true,
                None => cache.pods_on(node.name()).collect::<Vec<_>>(),
            }
        };
        let others = neighbours
            .iter()
            .map(|other| &**other)
            .filter(|other| other.meta.uid != pod.meta.uid);
        let pods: Vec<&Pod> = [pod]
            .into_iter()
            .chain(others.filter(|other| !other.is_static()))
            .collect();
        order(&pods, &Storage::default(), &self.options.config.policy).members[0].phase == 0
    }

    async fn rules_of(&self, node: &Node, drainer: Drainer) -> Result<Rules> {
        let config = &self.options.config;
        let known = self
            .cache
            .read()
            .karpenter_of(node)
            .map(|(pool, claim)| (pool.clone(), claim.clone()));
        let Some((pool, mut claim)) = known.filter(|_| drainer == Drainer::Karpenter) else {
            return Ok(Rules::of_gate(drainer, config));
        };
        if claim.meta.deletion_timestamp.is_none()
            && let Some(json) = self
                .read(&format!(
                    "/apis/karpenter.sh/v1/nodeclaims/{}",
                    claim.meta.name
                ))
                .await?
        {
            claim = Arc::new(serde_json::from_str::<NodeClaim>(&json)?);
        }
        Ok(Rules::of_pool(&pool, &claim, node, config)
            .unwrap_or_else(|| Rules::of_gate(drainer, config)))
    }

    fn judge(&self, eviction: &Eviction, pod: Arc<Pod>, node: &Node, rules: &Rules) -> Decision {
        if !rules.drainer.takes(&pod, true) {
            return Decision::NotDrained;
        }
        let turns = self.turns_on(node, rules, Some(&pod));
        let Some(at) = turns.position_of(&pod) else {
            return Decision::NotDrained;
        };
        if let Some(wait) = turns.wait_of(at) {
            let message = format!("node {} is drained in phases: {wait}", node.name());
            if self
                .drains
                .lock()
                .get_mut(node.name())
                .is_some_and(|drain| drain.report_hold(&pod))
            {
                self.events.push(Event::normal(
                    "Pod",
                    &pod.meta,
                    "EvictionHeld",
                    format!("Held: {message}"),
                ));
            }
            return Decision::Held(message);
        }
        let leader_will = rules.leader_evicts()
            && turns.is_in_phase_under_way(at)
            && self.lease.lock().has_holder();
        match turns.due(at, now()).filter(|_| leader_will) {
            Some(grace)
                if grace.seconds < eviction.grace_seconds.unwrap_or(pod.grace_seconds()) =>
            {
                let (key, seconds) = (pod.key(), grace.seconds);
                Decision::TakenOver(format!(
                    "winddown evicts {key} itself, with the {seconds} s of grace that fit its phase"
                ))
            }
            _ => Decision::InTurn,
        }
    }

    /// The turns on a node as of now, with an event for each change of phase.
    pub fn turns_on(&self, node: &Node, rules: &Rules, asked: Option<&Arc<Pod>>) -> Turns {
        let (mut pods, released_at) = {
            let cache = self.cache.read();
            (
                self.pods_in_order(&cache, node),
                cache.released_at(node.name()),
            )
        };
        pods.extend(
            asked
                .filter(|pod| pods.iter().all(|other| other.meta.uid != pod.meta.uid))
                .cloned(),
        );
        let (now, mut drains) = (now(), self.drains.lock());
        let drain = drains.entry(node.meta.name.clone()).or_default();
        if drain.progress.changed_at() < released_at {
            *drain = Drain::default();
        }
        asked.inspect(|pod| drain.ask(pod, rules, now));
        let turns = drain.turns(rules, &pods, now);
        drop(drains);
        for news in &turns.news {
            self.metrics.count_phase(news);
            self.events.push(match news {
                News::PhaseBegan(message) => {
                    Event::normal("Node", &node.meta, "DrainPhase", message.clone())
                }
                News::PhaseTimedOut(message) => {
                    Event::warning("Node", &node.meta, "DrainPhaseTimedOut", message.clone())
                }
            });
        }
        turns
    }

    fn pods_in_order(&self, cache: &Cache, node: &Node) -> Vec<Arc<Pod>> {
        cache
            .pods_on(node.name())
            .filter(|pod| !self.is_own(pod))
            .collect()
    }

    fn is_own(&self, pod: &Pod) -> bool {
        pod.meta.namespace == self.namespace
            && OWN_LABELS
                .iter()
                .all(|&(key, value)| pod.meta.labels.value(key) == Some(value))
    }
}
