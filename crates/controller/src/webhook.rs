//! Answers whether an eviction may go ahead.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use winddown_cluster::resource_of;
use winddown_core::{
    drainer::{Drainer, karpenter::Membership},
    model::{Node, NodeClaim, Pod, format_text},
    stop::{self, Spec, State, Turn},
    wording::some_of,
};
use winddown_input::{Converter, Kind};

use crate::{
    replica::Controller,
    review::{Decision, Eviction},
};

/// Leaves time to answer before the API server stops listening.
const DECISION_TIMEOUT: Duration = Duration::from_millis(1500);

impl Controller {
    pub async fn decide(&self, eviction: &Eviction) -> Decision {
        if eviction.is_self_test {
            Decision::SelfTest
        } else if eviction.is_ordered || eviction.is_dry_run {
            // A dry run stops no pod, so its sender would wait for ever for the phase before.
            Decision::Exempt
        } else if !self.cache.is_current() {
            Decision::Unsure("the cache is not current".to_owned())
        } else {
            match tokio::time::timeout(DECISION_TIMEOUT, self.look_up(eviction)).await {
                Ok(decision) => decision.unwrap_or_else(|it| Decision::Unsure(it.to_string())),
                Err(_) => Decision::Unsure("the API server is slow to answer".to_owned()),
            }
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
        let node = match self.cache.node(&pod.node) {
            Some(node) if self.cached_node_is_enough(&pod, &node) => node,
            _ => match self.cluster.node(&pod.node).find_json().await? {
                Some(json) => Arc::new(Converter::default().node(&json)?),
                None => return Ok(Decision::NotDrained),
            },
        };
        let Some(drainer) = Drainer::of(&node) else {
            return Ok(Decision::NotDrained);
        };
        let fresh = self.fresh_node_claim(&node, drainer).await?;
        let spec = self.cache.with_membership(&node, |member| {
            self.spec_of(
                drainer,
                &Membership {
                    claim: fresh.as_ref().or(member.claim),
                    ..member
                },
            )
        });
        let decision = self.judge(eviction, &pod, &node, spec.clone());
        if decision == Decision::InTurn
            && let Some(why) = self.hold_for_outage(&pod, &node, &spec).await?
        {
            return Ok(Decision::Held(why));
        }
        Ok(decision)
    }

    async fn pod_of(
        &self,
        Eviction {
            namespace,
            name,
            uid,
            ..
        }: &Eviction,
    ) -> Result<Option<Pod>> {
        let is_meant = |pod: &Pod| uid.as_ref().is_none_or(|uid| pod.meta.uid == *uid);
        let key = format_text!("{namespace}/{name}");
        let cached = self
            .cache
            .pods
            .read()
            .by_key
            .get(&key)
            .map(|pod| pod.unpack());
        if let Some(pod) = cached.filter(is_meant) {
            return Ok(Some(pod));
        }
        let json = self.cluster.pod(namespace, name).find_json().await?;
        Ok(json
            .map(|json| Converter::default().pod(&json))
            .transpose()?
            .filter(is_meant))
    }

    /// True if a cordon or taint that the watch has yet to deliver could not get this eviction
    /// refused.
    fn cached_node_is_enough(&self, pod: &Pod, node: &Node) -> bool {
        match Drainer::of(node) {
            Some(Drainer::Karpenter) => true,
            _ if self
                .cache
                .with_membership(node, |it| it.pool_is_annotated()) =>
            {
                false
            }
            Some(_) => true,
            None if self.options.config.avoids_outages() => false,
            None => {
                let neighbours = self.pods_on(node.name());
                let storage = self.cache.storage_of(neighbours.iter().chain([pod]));
                let spec = Spec::of_webhook(Drainer::Kubectl, &self.options.config);
                !stop::could_be_held(pod, &neighbours, &storage, &spec)
            }
        }
    }

    /// Karpenter evicts a moment after it has deleted the claim, which the cache may not show yet.
    async fn fresh_node_claim(&self, node: &Node, drainer: Drainer) -> Result<Option<NodeClaim>> {
        let name = self.cache.with_membership(node, |it| {
            let is_in_doubt = drainer == Drainer::Karpenter && it.deleted_at().is_none();
            Some(
                it.claim
                    .filter(|_| is_in_doubt && it.pool_is_annotated())?
                    .meta
                    .name
                    .clone(),
            )
        });
        let Some(name) = name else { return Ok(None) };
        Ok(self
            .cluster
            .object(&resource_of(Kind::NodeClaim), "", &name)
            .find()
            .await?)
    }

    fn judge(&self, eviction: &Eviction, pod: &Pod, node: &Node, spec: Spec) -> Decision {
        self.with_drain(node, spec, Some(pod), |drain, view, now| {
            let (turn, notices) =
                stop::review(&mut drain.state, view, pod, eviction.grace_seconds, now);
            let decision = match turn {
                Turn::NotDrained => Decision::NotDrained,
                Turn::InTurn => Decision::InTurn,
                Turn::TakenOver(grace) => Decision::TakenOver(format!(
                    "winddown evicts {} itself, with the {} s of grace that fit its phase",
                    pod.key(),
                    grace.seconds
                )),
                Turn::Held(at) => {
                    let message = describe_hold(node, &drain.state, at);
                    if drain.reported.insert(pod.meta.uid.clone()) {
                        self.events.normal(
                            &resource_of(Kind::Pod),
                            &pod.meta,
                            "EvictionHeld",
                            format!("Held: {message}"),
                        );
                    }
                    Decision::Held(message)
                }
            };
            (decision, notices)
        })
    }
}

fn describe_hold(node: &Node, state: &State, at: usize) -> String {
    let order = state.order();
    format!(
        "node {} is drained in phases: {} ({}) waits for {} ({})",
        node.name(),
        state.pods()[at].pod.key(),
        order.title(order.members[at].phase),
        some_of(state.names(state.awaited())),
        order.title(state.phase().unwrap_or_default())
    )
}
