//! Tells the owner of a NodePool that its annotation has no effect.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use winddown_core::{
    model::{Meta, NodePool, Text},
    order::Policy,
};

use crate::{Controller, cache::Cache, events::Event};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// The API server forgets an event after an hour.
const REPEAT_AFTER: Duration = Duration::from_secs(50 * 60);

pub async fn report_bad_annotations(controller: Arc<Controller>) {
    let mut reported: HashMap<Text, (String, Instant)> = HashMap::new();
    loop {
        tokio::time::sleep(CHECK_EVERY).await;
        let faults = faults(&controller.cache.read());
        controller.metrics.bad_pools.set(faults.len() as i64);
        reported.retain(|uid, (said, at)| {
            at.elapsed() < REPEAT_AFTER
                && faults.get(uid).is_some_and(|(_, message)| message == said)
        });
        if !controller.lease.lock().leads() {
            continue;
        }
        for (uid, (pool, message)) in faults {
            reported.entry(uid).or_insert_with(|| {
                controller.events.push(Event::warning(
                    "NodePool",
                    &pool,
                    "InvalidAnnotation",
                    message.clone(),
                ));
                (message, Instant::now())
            });
        }
    }
}

/// By the pool's UID. A claim keeps the deadline that its pool had when it was made, so each is
/// checked too.
fn faults(cache: &Cache) -> HashMap<Text, (Meta, String)> {
    let fault = |pool: &NodePool, deadline, scope: &str| {
        let fault = Policy::of_node_pool(&pool.meta.annotations, deadline).err()?;
        Some((
            pool.meta.uid.clone(),
            (pool.meta.clone(), format!("Ignored{scope}: {fault}")),
        ))
    };
    let mut claims: Vec<_> = cache
        .claims()
        .filter_map(|claim| Some((claim, cache.annotated_pool(&claim.meta)?)))
        .collect();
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
    let of_pools = cache
        .pools()
        .filter_map(|pool| fault(pool, pool.spec.template.spec.termination_grace_period, ""));
    // The later entry wins.
    of_claims.chain(of_pools).collect()
}
