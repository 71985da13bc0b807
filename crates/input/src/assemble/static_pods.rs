//! Static pods as the kubelet sees them: its own pod list or the manifests override the mirrors.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;
use winddown_core::model::*;

use crate::{InputError, objects::respec};

type Manifest = (Origin, Result<Box<Pod>, String>);

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/config/file.go#L160-L196>
pub(super) fn join(
    snapshot: &mut Snapshot,
    listed: Vec<Pod>,
    mut files: Vec<Manifest>,
    named: &[String],
) -> Result<(), InputError> {
    files.sort_by(|a, b| a.0.source.name.cmp(&b.0.source.name));
    // Of two files for one pod, the kubelet keeps the one that sorts last.
    let mut manifests = BTreeMap::new();
    for (origin, pod) in files {
        if let Err(why) = &pod {
            snapshot.assume(no_pod_in(&origin.source.name, why));
        }
        snapshot.manifest_files.push(ManifestFile {
            origin,
            pod: pod.as_ref().map(|pod| pod.key()).map_err(String::clone),
        });
        manifests.extend(pod.ok().map(|pod| (pod.key(), *pod)));
    }

    let mut joiner = Joiner::new(snapshot);
    let placed = joiner.place(manifests.into_values().collect(), named)?;
    for pod in listed {
        joiner.add(pod, Evidence::KubeletPodList);
    }
    // The files come last: they are what the next start runs, and what a fix edits.
    for pod in placed {
        joiner.add(pod, Evidence::Manifest);
    }
    Ok(())
}

struct Joiner<'a> {
    snapshot: &'a mut Snapshot,
    by_name: FxHashMap<Text, usize>,
    by_uid: FxHashMap<(Text, Text), usize>,
}

impl<'a> Joiner<'a> {
    fn new(snapshot: &'a mut Snapshot) -> Self {
        let mirrors = || {
            snapshot
                .pods
                .iter()
                .enumerate()
                .filter(|(_, pod)| pod.is_static())
        };
        let by_name = mirrors().map(|(at, pod)| (pod.key(), at)).collect();
        let by_uid = mirrors()
            .map(|(at, pod)| ((pod.node.clone(), pod.kubelet_uid().into()), at))
            .collect();
        Self {
            snapshot,
            by_name,
            by_uid,
        }
    }

    /// One pod for each manifest and node that runs it.
    fn place(&self, manifests: Vec<Pod>, named: &[String]) -> Result<Vec<Pod>, InputError> {
        let on = |manifest: &Pod, node: &Node| {
            let mut pod = manifest.clone();
            pod.meta.name = format_text!("{}-{}", manifest.meta.name, node.name().to_lowercase());
            Pod {
                node: node.meta.name.clone(),
                ..pod
            }
        };
        let mirrors =
            |manifest: &Pod, node: &Node| self.by_name.contains_key(&on(manifest, node).key());
        let all = &self.snapshot.nodes;
        let mirrored: Vec<&Pod> = manifests
            .iter()
            .filter(|it| all.iter().any(|node| mirrors(it, node)))
            .collect();
        let runs = |manifest: &Pod, node: &Node| match (named, &mirrored[..]) {
            ([_, ..], _) => named.iter().any(|name| name == node.name()),
            _ if all.len() == 1 => true,
            (_, []) => false,
            _ if mirrored.iter().any(|it| it.key() == manifest.key()) => mirrors(manifest, node),
            // One without a mirror runs where the rest of its folder does.
            _ => mirrored.iter().all(|other| mirrors(other, node)),
        };
        if !manifests.is_empty() && named.is_empty() && mirrored.is_empty() && all.len() > 1 {
            return Err(InputError::new(
                "no node mirrors the pods in --static-pods; name the node that they belong to",
            ));
        }
        Ok(manifests
            .iter()
            .flat_map(|it| {
                all.iter()
                    .filter(|node| runs(it, node))
                    .map(|node| on(it, node))
            })
            .collect())
    }

    fn add(&mut self, mut pod: Pod, evidence: Evidence) {
        let uid = pod
            .meta
            .annotations
            .get("kubernetes.io/config.hash")
            .unwrap_or(&pod.meta.uid)
            .clone();
        let at = self
            .by_uid
            .get(&(pod.node.clone(), uid.clone()))
            .or(self.by_name.get(&pod.key()))
            .copied();
        let earlier = at.map(|at| &self.snapshot.pods[at]);
        let version = self
            .snapshot
            .node(&pod.node)
            .map_or(Version::NEWEST, |node| node.version);
        let kubelet = self
            .snapshot
            .node(&pod.node)
            .and_then(|it| it.kubelet.as_ref());
        let gate = kubelet.and_then(|it| it.config.gate("PreventStaticPodAPIReferences"));
        if let Some(what) =
            api_reference(&pod.spec).filter(|_| earlier.is_none() && evidence == Evidence::Manifest)
            && version.has(Behaviour::StaticPodsMayNotReferenceApi)
            && gate != Some(false)
        {
            return self.snapshot.refused.push(RefusedPod {
                pod,
                why: format!("static pods may not reference {what}"),
            });
        }

        let (number, class) = (pod.spec.priority, pod.spec.priority_class_name.clone());
        let mut verdict = Ok(());
        respec(&mut pod, |spec| verdict = self.snapshot.classes.admit(spec));
        // A mirror that agrees with the manifest was admitted, whatever is known here of the
        // classes.
        let agreeing = earlier.filter(|it| {
            it.is_in_api()
                && number.is_none_or(|number| number == it.priority())
                && (class.is_empty() || class == it.spec.priority_class_name)
        });
        if let Some(mirror) =
            agreeing.filter(|_| verdict.is_err() || class.is_empty() && number.is_some())
        {
            verdict = Ok(());
            respec(&mut pod, |spec| {
                (spec.priority, spec.priority_class_name) = (
                    mirror.spec.priority,
                    mirror.spec.priority_class_name.clone(),
                )
            });
        }
        let known = earlier.and_then(|it| it.static_pod.as_deref());
        let from_url = pod.meta.annotations.value("kubernetes.io/config.source") == Some("http");
        let uid = if uid.is_empty() {
            known.map(|it| it.uid.clone()).unwrap_or_default()
        } else {
            uid
        };
        let moved = known.filter(|it| it.evidence == Evidence::KubeletPodList && it.number != number).map(|_| {
            format!(
                "{} is planned from its manifest; the running kubelet still has another priority for it.",
                pod.key()
            )
        });
        if let Some(earlier) = earlier {
            pod.meta = Meta {
                labels: pod.meta.labels,
                annotations: pod.meta.annotations,
                ..earlier.meta.clone()
            };
            pod.status = earlier.status.clone();
        } else {
            // The kubelet's list shows a static pod as Pending for as long as it runs.
            pod.status = PodStatus {
                ready: true,
                ..PodStatus::default()
            };
            let owner = Owner {
                api_version: "v1".into(),
                kind: "Node".into(),
                name: pod.node.clone(),
                controller: true,
                ..Owner::default()
            };
            pod.meta.owner = Some(Arc::new(owner));
        }
        if matches!(verdict, Err(Refusal::UnknownClass(_)))
            && !self.snapshot.collected.contains("PriorityClass")
        {
            verdict = Ok(());
            self.snapshot.assume(format!(
                "The PriorityClass {class} is not in the input; it is taken to exist."
            ));
        }
        self.snapshot
            .assumptions
            .extend(moved.map(Assumption::Other));
        pod.static_pod = Some(Box::new(StaticPod {
            uid,
            number,
            class,
            evidence,
            mirror_refusal: verdict.err(),
            from_url,
        }));

        self.by_name
            .entry(pod.key())
            .or_insert(self.snapshot.pods.len());
        match at {
            Some(at) => self.snapshot.pods[at] = pod,
            None => self.snapshot.pods.push(pod),
        }
    }
}

/// Upstream, which checks more: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/api/pod/util.go#L1792-L1862>
fn api_reference(spec: &PodSpec) -> Option<&'static str> {
    let by_volume = spec.volumes.iter().find_map(|volume| match volume.source {
        VolumeSource::ConfigMap => Some("configmaps"),
        VolumeSource::Secret => Some("secrets"),
        VolumeSource::Claim(_) | VolumeSource::Ephemeral(_) => Some("persistentvolumeclaims"),
        VolumeSource::Csi(_) => Some("csidrivers"),
        _ => None,
    });
    (!spec.service_account_name.is_empty())
        .then_some("serviceaccounts")
        .or(by_volume)
}

pub(crate) fn no_pod_in(file: &str, why: &str) -> String {
    format!("The kubelet finds no pod in {file}: {why}.")
}

/// For a pod in a kubelet's own list.
pub(crate) fn is_listed_as_static(pod: &Pod) -> bool {
    pod.meta.annotations.value("kubernetes.io/config.source") != Some("api")
}
