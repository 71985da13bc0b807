//! What a pod's name alone tells about it.

use std::sync::Arc;

use crate::model::{Evidence, Meta, Owner, Pod, PodSpec, StaticPod, Text};

/// The characters of the suffixes that Kubernetes generates.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
/// Static pods that distributions create.
const STATIC_NAMES: [&str; 6] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "nllb",
    "nginx-proxy",
];

/// A stand-in for the pod `namespace/name`, good enough for its family and for the catalogue of
/// providers.
pub fn sketch(key: &str, node: &str) -> Pod {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let meta = Meta {
        name: name.into(),
        namespace: namespace.into(),
        ..Meta::default()
    };
    let mut pod = Pod {
        meta,
        node: node.into(),
        ..Pod::default()
    };
    if name
        .strip_suffix(node)
        .is_some_and(|rest| rest.ends_with('-'))
    {
        let (uid, class, evidence) = (Text::default(), Text::default(), Evidence::MirrorAlone);
        let unknown = StaticPod {
            uid,
            number: None,
            class,
            evidence,
            mirror_refusal: None,
            from_url: false,
        };
        pod.static_pod = Some(Box::new(unknown));
        pod.spec = Arc::new(PodSpec {
            host_network: true,
            ..PodSpec::default()
        });
    } else if let Some(owner) = without_generated(name, 5..=5) {
        let (kind, name) =
            without_generated(owner, 8..=10).map_or(("DaemonSet", owner), |it| ("ReplicaSet", it));
        let owner = Owner {
            kind: kind.into(),
            name: name.into(),
            controller: true,
            ..Owner::default()
        };
        pod.meta.owner = Some(Arc::new(owner));
    }
    pod
}

/// A static pod's name ends in that of its node.
pub fn node_of_static_pod(key: &str) -> Option<&str> {
    let name = key
        .strip_prefix("kube-system/")
        .filter(|name| without_generated(name, 5..=5).is_none())?;
    STATIC_NAMES
        .into_iter()
        .find_map(|known| name.strip_prefix(known)?.strip_prefix('-'))
}

fn without_generated(name: &str, length: std::ops::RangeInclusive<usize>) -> Option<&str> {
    let (rest, suffix) = name.rsplit_once('-')?;
    (length.contains(&suffix.len()) && suffix.chars().all(|c| GENERATED.contains(c)))
        .then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_the_name_without_what_kubernetes_added() {
        let family = |key| sketch(key, "edge-1").family();
        assert_eq!(family("shop/web-64ccc5cc77-6jrfk"), "shop/web");
        assert_eq!(
            family("kube-system/calico-node-6fb7g"),
            "kube-system/calico-node"
        );
        assert_eq!(family("kube-system/etcd-edge-1"), "kube-system/etcd");
        assert_eq!(family("kube-system/kube-proxy"), "kube-system/kube-proxy");
    }
}
