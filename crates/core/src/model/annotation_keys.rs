//! The annotations that reach the model and a snapshot file. Code that reads another from a
//! [`Meta`](super::Meta) must add it here.

const POOL_KEYS: [&str; 2] = [
    "winddown/priority-phases",
    "winddown/termination-grace-period-critical-pods",
];

const OTHER_KEYS: [&str; 23] = [
    "argocd.argoproj.io/sync-options",
    "cluster-autoscaler.kubernetes.io/enable-ds-eviction",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "deployment.kubernetes.io/revision",
    "helm.sh/hook",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/nodeclaim-termination-timestamp",
    "kubernetes.io/config.hash",
    "kubernetes.io/config.mirror",
    "kubernetes.io/config.source",
    "pv.kubernetes.io/bind-completed",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
    "winddown/cordoned-for-shutdown",
    "winddown/does-not-need",
    "winddown/ignore",
    "winddown/needs",
    "winddown/provides",
    "winddown/released",
    "winddown/roll",
];

pub fn annotation_is_read(key: &str) -> bool {
    OTHER_KEYS.contains(&key) || POOL_KEYS.contains(&key)
}

/// A near miss of a NodePool's annotation, which is reported by its name.
pub fn is_mistyped_pool_annotation(key: &str) -> bool {
    let is_near = |known: &&str| strsim::damerau_levenshtein(key, known) <= known.len() / 4;
    key.starts_with("winddown/") && !annotation_is_read(key) && POOL_KEYS.iter().any(is_near)
}
