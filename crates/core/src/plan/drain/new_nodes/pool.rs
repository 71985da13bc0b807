//! A set of nodes that can grow: a NodePool of Karpenter, or a node group of cluster-autoscaler.

use crate::{
    drainer::AUTOSCALER_TAINT,
    model::{
        HOSTNAME_LABEL, KARPENTER_TAINT, NODE_POOL_LABEL, Node, NodePool, NodeSelector, Operator,
        Pod, Requirement, Snapshot, Taint, Text, ZONE_LABEL,
    },
    scheduling::{Amounts, Incoming},
};

/// The resource by which a limit counts whole nodes.
pub const NODES: &str = "nodes";
/// A cloud provider sets labels in these domains, so a NodePool need not name them.
const PROVIDED_DOMAINS: [&str; 7] = [
    "kubernetes.io",
    "karpenter.sh",
    "k8s.aws",
    "amazonaws.com",
    "aws.com",
    "azure.com",
    "kwok.sh",
];
/// In those domains, only a managed node group's nodes have labels that start so.
const NODE_GROUP_LABELS: [&str; 3] = [
    "eks.amazonaws.com/nodegroup",
    "eks.amazonaws.com/capacityType",
    "kubernetes.azure.com/agentpool",
];

#[derive(Default)]
pub struct Pool<'a> {
    /// Empty for a node that has been added already, and is still joining.
    pub autoscaler: &'static str,
    /// Such as " to the NodePool spot", or the joining node's name.
    pub place: String,
    pub shapes: Shapes<'a>,
    /// The positions of its present nodes, smallest first.
    pub nodes: Vec<usize>,
    /// What is left of each of its limits.
    pub remaining: Vec<(&'a str, i64)>,
    /// It serves no pod below this priority.
    pub least_priority: Option<i32>,
    /// What the input does not show of it, as in "find out ...".
    pub doubt: Option<String>,
    /// For each node that it has added: the node that it is like, and what is still free.
    pub added: Vec<(usize, Amounts)>,
}

/// What its new nodes can be like.
#[derive(Clone, Copy, Default)]
pub enum Shapes<'a> {
    /// Like one of its present nodes.
    #[default]
    Copies,
    Template(&'a NodePool),
    Any,
}

pub struct Offer {
    request: Amounts,
    room: Room,
    pub doubt: Option<String>,
}

enum Room {
    /// A position in [`Pool::added`].
    Added(usize),
    /// A node of this size. If it is like a present one, that and what is free on it.
    New(Amounts, Option<(usize, Amounts)>),
}

/// Those of the pod and of its volumes.
pub fn node_selectors<'a>(
    pod: &'a Pod,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = &'a NodeSelector> {
    let storage = &snapshot.storage;
    let volumes = crate::stop::volumes_of(pod, storage).filter_map(|name| storage.volume(name));
    let of_volumes = volumes.filter_map(|it| it.spec.node_affinity.as_ref());
    of_volumes.chain(&pod.spec.affinity.node_affinity.required)
}

pub fn size_of(node: &Node) -> Amounts {
    Amounts::of(if node.capacity.is_empty() {
        &node.allocatable
    } else {
        &node.capacity
    })
}

impl Pool<'_> {
    pub fn offer(&self, incoming: &Incoming) -> Option<Offer> {
        let (pod, cluster, request) = (incoming.pod, incoming.cluster, &incoming.request);
        let is_admitted = match self.shapes {
            Shapes::Template(pool) => template_admits(pool, pod, cluster.snapshot),
            _ => true,
        };
        let open_zone = match self.shapes {
            Shapes::Template(pool) if has_rules_beyond_host(pod) => has_open_zone(pool, incoming),
            _ => Some(true),
        };
        if !is_admitted || open_zone == Some(false) || self.least_priority > Some(pod.priority()) {
            return None;
        }
        let offer = |room, doubt: Option<&str>| {
            Some(Offer {
                request: request.clone(),
                room,
                doubt: self.doubt.clone().or(doubt
                    .or(open_zone
                        .is_none()
                        .then_some("whether it has a zone that the pod's rules allow"))
                    .map(str::to_owned)),
            })
        };
        // Pods on added nodes are not in the scheduler's model, so one that minds them gets its own.
        let shares = |(like, free): &(usize, Amounts)| {
            pod.spec.affinity.pod_anti_affinity.required.is_empty()
                && request.fits_in(free)
                && self.suits(incoming, *like)
        };
        if let Some(at) = self.added.iter().rposition(shares) {
            return offer(Room::Added(at), None);
        }
        let mut suiting = self
            .nodes
            .iter()
            .filter(|it| self.suits(incoming, **it))
            .peekable();
        let is_placeable = suiting.peek().is_some() || self.nodes.is_empty();
        let like = suiting.find_map(|&node| {
            let free = cluster
                .free_on_copy_of(node)
                .unwrap_or_else(|| request.clone());
            request.fits_in(&free).then_some((node, free))
        });
        let size = like
            .as_ref()
            .map(|it| size_of(&cluster.snapshot.nodes[it.0]));
        if let Some(size) = size.filter(|it| self.is_within_limits(it)) {
            return offer(Room::New(size, like), None);
        }
        // Only a node unlike any that the pool has now would do.
        let affinity = &pod.spec.affinity;
        let doubt = match self.shapes {
            Shapes::Copies => return None,
            _ if !self.is_within_limits(request) => return None,
            _ if !is_placeable && !affinity.pod_affinity.required.is_empty() => return None,
            Shapes::Any => None,
            _ if like.is_some() => {
                Some("whether an instance type is small enough for what is left of its limits")
            }
            Shapes::Template(pool) if is_size_in_doubt(pool, request) => {
                Some("whether an instance type holds the pod")
            }
            _ => None,
        };
        offer(Room::New(request.clone(), None), doubt)
    }

    pub fn accept(&mut self, Offer { request, room, .. }: Offer) {
        match room {
            Room::Added(at) => self.added[at].1.add(&request, -1),
            Room::New(size, like) => {
                for (name, left) in &mut self.remaining {
                    *left -= cost(&size, name);
                }
                if let Some((node, mut free)) = like {
                    free.add(&request, -1);
                    self.added.push((node, free));
                }
            }
        }
    }

    /// Upstream, `filterByRemainingResources`: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/controllers/provisioning/scheduling/scheduler.go#L1069>
    fn is_within_limits(&self, size: &Amounts) -> bool {
        // Every node has some CPU and memory, even for a pod that asks for none.
        let least = |name| i64::from(matches!(name, "cpu" | "memory"));
        let mut limits = self.remaining.iter();
        limits.all(|&(name, left)| cost(size, name).max(least(name)) <= left)
    }

    /// Whether the pod could run on an empty copy of this node, if that were large enough.
    fn suits(&self, incoming: &Incoming, at: usize) -> bool {
        let (node, spec) = (&incoming.cluster.snapshot.nodes[at], &incoming.pod.spec);
        let is_copied = |taint: &&Taint| {
            !taint.key.starts_with("node.kubernetes.io/")
                && ![AUTOSCALER_TAINT, KARPENTER_TAINT].contains(&&*taint.key)
        };
        let mut taints = node.taints.iter().filter(is_copied);
        (matches!(self.shapes, Shapes::Template(_))
            || taints.all(|it| !it.keeps_pods_off() || spec.tolerates(it)))
            && spec.selects_node(node)
            && incoming.may_join_copy_of(at)
    }
}

fn cost(size: &Amounts, resource: &str) -> i64 {
    if resource == NODES {
        1
    } else {
        size.get(resource)
    }
}

fn has_rules_beyond_host(pod: &Pod) -> bool {
    let averse = pod.spec.affinity.pod_anti_affinity.required.iter();
    let spread = pod.spec.topology_spread_constraints.iter();
    let mut keys = averse
        .map(|it| &it.topology_key)
        .chain(spread.map(|it| &it.topology_key));
    keys.any(|key| key != HOSTNAME_LABEL)
}

/// A pool that does not narrow its instance types has one for any ordinary pod.
fn is_size_in_doubt(pool: &NodePool, request: &Amounts) -> bool {
    let requirements = &pool.spec.template.spec.requirements;
    let sizes = [
        "instance-type",
        "instance-size",
        "instance-cpu",
        "instance-memory",
        "sku-name",
        "sku-cpu",
    ];
    request
        .iter()
        .any(|(name, amount)| amount > 0 && name.contains('/'))
        || requirements
            .iter()
            .any(|it| sizes.iter().any(|key| it.key.ends_with(key)))
}

/// Whether the pod tolerates the pool's taints, and some node of the pool could have the labels that
/// the pod and its volumes ask for.
///
/// Upstream, `Compatible`: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/scheduling/requirements.go>
fn template_admits(pool: &NodePool, pod: &Pod, snapshot: &Snapshot) -> bool {
    let mut taints = pool.spec.template.spec.taints.iter();
    let selected = pod.spec.node_selector.iter();
    let selected: Vec<_> = selected
        .map(|(key, value)| Requirement::equal(key, value))
        .collect();
    let can_meet = |more: &[Requirement]| {
        let all: Vec<_> = selected.iter().chain(more).collect();
        all.iter().all(|it| could_have_label(pool, &it.key, &all))
    };
    taints.all(|it| !it.keeps_pods_off() || pod.spec.tolerates(it))
        && can_meet(&[])
        && node_selectors(pod, snapshot).all(|it| {
            it.node_selector_terms
                .iter()
                .any(|it| can_meet(&it.match_expressions))
        })
}

/// Karpenter reads a beta label, and its provider's CSI zone label, as the standard one.
///
/// Upstream, `NormalizedLabels`: <https://github.com/kubernetes-sigs/karpenter/blob/2266468104f36373ed002241afaee2d3bbc26078/pkg/apis/v1/labels.go>
fn normalized(key: &str) -> &str {
    match key {
        "failure-domain.beta.kubernetes.io/zone" => ZONE_LABEL,
        "beta.kubernetes.io/arch" => "kubernetes.io/arch",
        "beta.kubernetes.io/os" => "kubernetes.io/os",
        "beta.kubernetes.io/instance-type" => "node.kubernetes.io/instance-type",
        _ if key.starts_with("topology.") && key.ends_with("/zone") => ZONE_LABEL,
        _ => key,
    }
}

/// Whether the pod's rules about other pods admit a zone in which the pool may add a node. `None` if
/// that depends on a zone in which the cluster has no node.
fn has_open_zone(pool: &NodePool, incoming: &Incoming) -> Option<bool> {
    let nodes = &incoming.cluster.snapshot.nodes;
    let zone_of = |at: usize| nodes[at].meta.labels.value(ZONE_LABEL);
    let lacks_zones = (0..nodes.len()).all(|at| zone_of(at).is_none());
    let is_allowed =
        |zone| could_have_label(pool, ZONE_LABEL, &[&Requirement::equal(ZONE_LABEL, zone)]);
    if (0..nodes.len())
        .any(|at| zone_of(at).map_or(lacks_zones, is_allowed) && incoming.may_join_copy_of(at))
    {
        return Some(true);
    }
    let mut requirements = pool.spec.template.spec.requirements.iter();
    let listed =
        requirements.find(|it| normalized(&it.key) == ZONE_LABEL && it.operator == Operator::In)?;
    let is_seen = |zone: &Text| (0..nodes.len()).any(|at| zone_of(at) == Some(zone));
    listed.values.iter().all(is_seen).then_some(false)
}

fn could_have_label(pool: &NodePool, key: &str, wanted: &[&Requirement]) -> bool {
    let template = &pool.spec.template;
    let key = normalized(key);
    let own = template
        .spec
        .requirements
        .iter()
        .filter(|it| normalized(&it.key) == key);
    let all = wanted
        .iter()
        .copied()
        .filter(|it| normalized(&it.key) == key)
        .chain(own.clone());
    let is_accepted = |value: Option<&str>| all.clone().all(|it| it.accepts(value));
    let domain = key.split_once('/').map_or("", |it| it.0);
    let is_provided = PROVIDED_DOMAINS.iter().any(|it| domain.ends_with(it))
        && !domain.starts_with("node-role.")
        && !NODE_GROUP_LABELS.iter().any(|it| key.starts_with(it))
        || domain.starts_with("topology.");
    match template.metadata.labels.value(key) {
        _ if key == NODE_POOL_LABEL => is_accepted(Some(&pool.meta.name)),
        _ if key == HOSTNAME_LABEL => all.clone().all(|it| it.operator != Operator::In),
        Some(value) => is_accepted(Some(value)),
        None if !is_provided && own.clone().next().is_none() => is_accepted(None),
        None => {
            let listed = all.clone().flat_map(|it| &it.values);
            // For `Gt` and `Lt`.
            let near = listed.clone().filter_map(|it| it.parse::<i64>().ok());
            let near = near.flat_map(|it| [it.saturating_sub(1), it.saturating_add(1)]);
            listed
                .map(|it| Some(it.as_str()))
                .chain([None, Some("other")])
                .any(is_accepted)
                || near
                    .map(|it| it.to_string())
                    .any(|it| is_accepted(Some(&it)))
        }
    }
}

/// The positions of the nodes that pass, smallest first.
pub fn nodes_where(snapshot: &Snapshot, is_member: impl Fn(&Node) -> bool) -> Vec<usize> {
    let mut found: Vec<usize> = (0..snapshot.nodes.len())
        .filter(|&at| is_member(&snapshot.nodes[at]))
        .collect();
    found.sort_by_cached_key(|&at| {
        let size = size_of(&snapshot.nodes[at]);
        (size.cpu(), size.memory())
    });
    found
}
