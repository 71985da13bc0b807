//! Nodes, and the NodeClaims that Karpenter keeps for them.

use std::{collections::HashMap, sync::Arc};

use winddown_cluster::Index;
use winddown_core::{
    drainer::Drainer,
    model::{Millis, Node, NodeClaim, Text},
};

#[derive(Default)]
pub struct Nodes {
    pub by_name: HashMap<Text, Arc<Node>>,
    /// When each node last lost a drainer's cordon or taint.
    released_at: HashMap<Text, Millis>,
    /// When the latest node was seen.
    now: Millis,
}

impl Nodes {
    /// A checkpoint from before this time belongs to an earlier drain.
    pub fn released_at(&self, node: &str) -> Millis {
        self.released_at.get(node).copied().unwrap_or(0)
    }

    fn note_change(&mut self, old: &Node) {
        let is_released = |node: &Arc<Node>| Drainer::of(node).is_none();
        if Drainer::of(old).is_some() && self.by_name.get(old.name()).is_some_and(is_released) {
            self.released_at.insert(old.meta.name.clone(), self.now);
        }
    }
}

impl Index for Nodes {
    /// With the time at which it was seen.
    type Item = (Node, Millis);

    fn put(&mut self, (node, now): Self::Item) {
        self.now = now;
        if let Some(old) = self.by_name.insert(node.meta.name.clone(), Arc::new(node)) {
            self.note_change(&old);
        }
    }

    fn take(&mut self, (node, _): &Self::Item) {
        self.by_name.remove(node.name());
        self.released_at.remove(node.name());
    }

    fn inherit(&mut self, earlier: &Self) {
        self.released_at.clone_from(&earlier.released_at);
        self.released_at
            .retain(|name, _| self.by_name.contains_key(name));
        earlier
            .by_name
            .values()
            .for_each(|old| self.note_change(old));
    }
}

/// Under each of their [`NodeClaim::node_keys`].
#[derive(Default)]
pub struct NodeClaims(pub HashMap<Text, Arc<NodeClaim>>);

impl Index for NodeClaims {
    type Item = NodeClaim;

    fn put(&mut self, claim: NodeClaim) {
        let claim = Arc::new(claim);
        self.0
            .extend(claim.node_keys().map(|key| (key.clone(), claim.clone())));
    }

    fn take(&mut self, claim: &NodeClaim) {
        for key in claim.node_keys() {
            // A new node can have the name of one whose claim is still going.
            if self
                .0
                .get(key)
                .is_some_and(|known| known.meta.uid == claim.meta.uid)
            {
                self.0.remove(key);
            }
        }
    }
}
