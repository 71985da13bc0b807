//! Exchanges the checkpoints of drains with the other replicas, and with successors, through one
//! ConfigMap.
//!
//! Each key is a node's name. A replica merges what it reads with what it knows, and writes back
//! the difference.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::json;
use winddown_cluster::{ApiError, Change, Scope, Trouble, decode};
use winddown_core::{drainer::Drainer, stop::Checkpoint};

use crate::{objects::kind, options::NAME, replica::Controller};

const WRITE_EVERY: Duration = Duration::from_millis(500);
/// How long a checkpoint is kept for a node whose cordon may not have reached the cache yet.
const LAG_MILLIS: i64 = 10_000;

/// An entry of another version is ignored.
#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Stored {
    #[serde(rename = "1")]
    First(Checkpoint),
}

pub async fn exchange(controller: Arc<Controller>) {
    let scope = Scope::named(Some(&controller.namespace), NAME);
    let mut changes = controller
        .cluster
        .watch_with(&kind::<ConfigMap>(), &scope, decode);
    let (mut ticks, mut stored) = (tokio::time::interval(WRITE_EVERY), None::<ConfigMap>);
    let mut reading = Trouble::with("read other replicas' checkpoints");
    let mut writing = Trouble::with("share the checkpoints of drains");
    loop {
        tokio::select! {
            Some(change) = changes.next() => {
                stored = match change {
                    Change::Listed(mut maps) => maps.pop(),
                    Change::Changed(map) => Some(map),
                    Change::Removed(_) => None,
                    // The first release's role allows only this.
                    Change::Lost(_) => {
                        reading.note(controller.object::<ConfigMap>(NAME).find().await).flatten()
                    }
                };
                reconcile(&controller, stored.as_ref());
                _ = controller.cache.has_checkpoints.set(());
            }
            _ = ticks.tick(), if controller.cache.has_checkpoints.get().is_some() => {
                _ = writing.note(write(&controller, &mut stored).await);
            }
        }
    }
}

async fn write(controller: &Controller, stored: &mut Option<ConfigMap>) -> Result<(), ApiError> {
    let (changes, object) = (
        reconcile(controller, stored.as_ref()),
        controller.object::<ConfigMap>(NAME),
    );
    if !changes.is_empty() {
        if stored.is_none() {
            object.apply(NAME, ConfigMap::default()).await?;
        }
        *stored = decode(&object.merge(json!({"data": changes})).await?)?;
    }
    Ok(())
}

/// Takes in the stored entries, and gives those to write. `None` removes one.
fn reconcile(controller: &Controller, map: Option<&ConfigMap>) -> BTreeMap<String, Option<String>> {
    let (cache, now, none) = (&controller.cache, controller.clock.now(), BTreeMap::new());
    let stored = map.and_then(|it| it.data.as_ref()).unwrap_or(&none);
    let is_current = |node: &str, checkpoint: &Checkpoint| {
        let is_drained = !cache.nodes.is_listed()
            || cache
                .node(node)
                .is_some_and(|it| Drainer::of(&it).is_some());
        let changed_at = checkpoint.changed_at();
        changed_at >= cache.nodes.read().released_at(node)
            && (is_drained || now - changed_at < LAG_MILLIS)
    };
    let mut drains = controller.drains.lock();
    drains.retain(|node, drain| is_current(node, drain.state.checkpoint()));
    for (node, entry) in stored {
        if let Ok(Stored::First(checkpoint)) = serde_json::from_str(entry)
            && is_current(node, &checkpoint)
        {
            drains
                .entry(node.into())
                .or_default()
                .state
                .merge(checkpoint);
        }
    }
    let mut changes: BTreeMap<_, _> = stored.keys().map(|node| (node.clone(), None)).collect();
    for (node, drain) in drains.iter() {
        let entry = json!(Stored::First(drain.state.checkpoint().clone())).to_string();
        changes.insert(node.to_string(), Some(entry));
    }
    changes.retain(|node, entry| stored.get(node) != entry.as_ref());
    changes
}
