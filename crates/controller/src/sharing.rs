//! Exchanges the progress of drains with the other replicas, and with successors, through one
//! ConfigMap.
//!
//! Each key is a node's name. A replica merges what it reads with what it knows, and writes back
//! the difference.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Controller, NAME, Trouble, drainer::Drainer, now, objects::Own, progress::Progress};

const EXCHANGE_EVERY: Duration = Duration::from_millis(500);
/// How long progress is kept for a node whose mark may not have reached the cache yet.
const LAG_MILLIS: i64 = 10_000;

/// An entry of another version is ignored.
#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Stored {
    #[serde(rename = "1")]
    First(Progress),
}

pub async fn exchange(controller: Arc<Controller>) {
    let (mut trouble, mut is_clear) = (Trouble::with("share the progress of drains"), false);
    loop {
        let is_needed = || {
            controller
                .cache
                .read()
                .nodes()
                .any(|node| Drainer::of(node).is_some())
        };
        if !is_clear || is_needed() || !controller.drains.lock().is_empty() {
            let outcome = exchange_once(&controller).await;
            is_clear = outcome.is_ok() && controller.drains.lock().is_empty();
            trouble.note(outcome);
            controller.cache.write().has_progress = true;
        }
        tokio::time::sleep(EXCHANGE_EVERY).await;
    }
}

async fn exchange_once(controller: &Controller) -> Result<()> {
    let found = controller.get::<ConfigMap>(Own::Progress, NAME).await;
    let (exists, stored) = match &found {
        Ok(Some(map)) => (true, map.data.clone().unwrap_or_default()),
        _ => (false, BTreeMap::new()),
    };
    // Also without the ConfigMap, since this is what forgets finished drains.
    let changes = reconcile(controller, &stored);
    if found.map(|_| changes.is_empty())? {
        return Ok(());
    }
    if !exists {
        controller.apply(Own::Progress, json!({})).await?;
    }
    controller
        .merge(Own::Progress, json!({"data": changes}))
        .await
}

/// Takes in the stored entries, and gives those to write. `None` removes one.
fn reconcile(
    controller: &Controller,
    stored: &BTreeMap<String, String>,
) -> BTreeMap<String, Option<String>> {
    let (cache, mut drains, now) = (controller.cache.read(), controller.drains.lock(), now());
    let is_current = |node: &str, progress: &Progress| {
        let is_marked = !cache.is_filled()
            || cache
                .node(node)
                .is_some_and(|node| Drainer::of(&node).is_some());
        progress.changed_at() >= cache.released_at(node)
            && (is_marked || now - progress.changed_at() < LAG_MILLIS)
    };
    drains.retain(|node, drain| is_current(node, &drain.progress));
    for (node, entry) in stored {
        if let Ok(Stored::First(progress)) = serde_json::from_str(entry)
            && is_current(node, &progress)
        {
            drains
                .entry(node.into())
                .or_default()
                .progress
                .merge(progress);
        }
    }
    let ended = stored
        .keys()
        .filter(|node| !drains.contains_key(node.as_str()))
        .map(|node| (node.clone(), None));
    let entries = drains.iter().map(|(node, drain)| {
        (
            node.to_string(),
            json!(Stored::First(drain.progress.clone())),
        )
    });
    let changed = entries
        .map(|(node, entry)| (node, entry.to_string()))
        .filter(|(node, entry)| stored.get(node) != Some(entry));
    changed
        .map(|(node, entry)| (node, Some(entry)))
        .chain(ended)
        .collect()
}
