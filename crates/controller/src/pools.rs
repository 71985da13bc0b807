//! Tells the owner of a NodePool that its annotation has no effect.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;
use winddown_cluster::resource_of;
use winddown_core::{
    model::{Meta, NODE_POOL_LABEL, NodePool, Text},
    order::Policy,
};
use winddown_input::Kind;

use crate::{cache::Caches, replica::Controller};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// The API server forgets an event after an hour.
const REPEAT_AFTER: Duration = Duration::from_secs(50 * 60);

pub async fn report_bad_annotations(controller: Arc<Controller>) {
    let mut reported: HashMap<Text, (String, Instant)> = HashMap::new();
    loop {
        tokio::time::sleep(CHECK_EVERY).await;
        let faults = faults(&controller.cache);
        controller.metrics.bad_pools.set(faults.len() as i64);
        reported.retain(|uid, (said, at)| {
            at.elapsed() < REPEAT_AFTER
                && faults.get(uid).is_some_and(|(_, message)| message == said)
        });
        if !controller.election.leads() {
            continue;
        }
        for (uid, (pool, message)) in faults {
            reported.entry(uid).or_insert_with(|| {
                controller.events.warning(
                    &resource_of(Kind::NodePool),
                    &pool,
                    "InvalidAnnotation",
                    message.clone(),
                );
                (message, Instant::now())
            });
        }
    }
}

/// By the pool's UID. A claim keeps the deadline that its pool had when it was made, so each is
/// checked too.
fn faults(cache: &Caches) -> HashMap<Text, (Meta, String)> {
    let fault = |pool: &NodePool, deadline, scope: &str| {
        let fault = Policy::of_node_pool(&pool.meta.annotations, deadline).err()?;
        Some((
            pool.meta.uid.clone(),
            (pool.meta.clone(), format!("Ignored{scope}: {fault}")),
        ))
    };
    let (claims, pools) = (cache.node_claims.read(), cache.pools.read());
    let pool_of = |claim: &Meta| pools.get(claim.labels.value(NODE_POOL_LABEL)?);
    let claims = claims
        .0
        .values()
        .filter_map(|claim| Some((claim, pool_of(&claim.meta)?)));
    let mut claims: Vec<_> = claims.collect();
    claims.retain(|(claim, pool)| {
        claim.spec.termination_grace_period != pool.spec.template.spec.termination_grace_period
    });
    claims.sort_by_key(|(claim, _)| claim.spec.termination_grace_period);
    let of_claims = claims.into_iter().filter_map(|(claim, pool)| {
        fault(
            pool,
            claim.spec.termination_grace_period,
            " on NodeClaims that predate the pool's terminationGracePeriod",
        )
    });
    let of_pools = pools
        .values()
        .filter_map(|pool| fault(pool, pool.spec.template.spec.termination_grace_period, ""));
    // The later entry wins.
    of_claims.chain(of_pools).collect()
}
