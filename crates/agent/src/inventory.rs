//! What runs on the node now, without a call to the API.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use winddown_core::model::*;
use winddown_input::{Loader, Options, read_text};

use crate::{
    cri::{self, POD_NAME, POD_NAMESPACE, POD_UID, Runtime, SANDBOX_READY, Sandbox, value},
    host::Host,
    store,
};

pub struct Inventory {
    pub node: Node,
    pub storage: Storage,
    /// By namespace and name. [`Pod::kubelet_uid`] is the runtime's.
    pub pods: Vec<Found>,
}

#[derive(Clone)]
pub struct Found {
    pub pod: Pod,
    pub sandboxes: Vec<String>,
    /// Neither the cache nor a manifest describes it, so its priority, owner and sidecars are
    /// unknown.
    pub is_guessed: bool,
}

impl Inventory {
    pub async fn take(host: &Host, runtime: &Runtime) -> Result<Self> {
        let (sandboxes, containers) = tokio::try_join!(runtime.sandboxes(), runtime.running(None))?;
        let mut live = BTreeMap::<&str, Vec<&Sandbox>>::new();
        for sandbox in sandboxes
            .iter()
            .filter(|sandbox| sandbox.labels.contains_key(POD_UID))
        {
            if sandbox.state == SANDBOX_READY
                || containers.iter().any(|it| it.sandbox_id == sandbox.id)
            {
                live.entry(value(&sandbox.labels, POD_UID))
                    .or_default()
                    .push(sandbox);
            }
        }
        let known = described(host);
        let found = |(uid, sandboxes): (&str, Vec<&Sandbox>)| {
            let name = (
                value(&sandboxes[0].labels, POD_NAMESPACE),
                value(&sandboxes[0].labels, POD_NAME),
            );
            let is_it = |pod: &&Pod| {
                if pod.is_static() {
                    pod.meta.sort_key() == name
                } else {
                    pod.meta.uid == uid
                }
            };
            let described = known.pods_on(&host.node).iter().find(is_it);
            let mut pod = described
                .cloned()
                .unwrap_or_else(|| guess(host, sandboxes[0], &containers));
            pod.static_pod.iter_mut().for_each(|it| it.uid = uid.into());
            pod.status.phase = PodPhase::Running;
            let sandboxes = sandboxes.iter().map(|sandbox| sandbox.id.clone()).collect();
            Found {
                pod,
                sandboxes,
                is_guessed: described.is_none(),
            }
        };
        let mut pods: Vec<Found> = live.into_iter().map(found).collect();
        pods.sort_by(|a, b| a.pod.meta.sort_key().cmp(&b.pod.meta.sort_key()));
        let node = known.node(&host.node).cloned().unwrap_or_default();
        let node = Node {
            kubelet: host
                .kubelet
                .borrow()
                .as_ref()
                .map(|it| Arc::new(it.settings.clone())),
            ..node
        };
        Ok(Self {
            node,
            storage: known.storage,
            pods,
        })
    }
}

/// Reads what `winddown plan shutdown` would. A bad file costs only its own pod's description.
fn described(host: &Host) -> Snapshot {
    let mut loader = Loader::default();
    let (mut faults, unsaved) = (Vec::new(), host.unsaved.borrow().clone());
    for file in [store::CACHE, store::CLASSES]
        .into_iter()
        .flat_map(|folder| store::files_in(host.path(folder)))
    {
        if !unsaved.contains_key(&file) {
            faults.extend(loader.read_file(&file).err());
        }
    }
    for (file, text) in unsaved {
        let source = Source {
            name: file.display().to_string(),
            text: Some(text),
            ..Source::default()
        };
        faults.extend(loader.read_source(source).err());
    }
    if let Some(path) = host.static_pod_folder() {
        for file in if path.is_file() {
            vec![path]
        } else {
            store::files_in(path)
        } {
            faults.extend(
                read_text(&file)
                    .and_then(|manifest| loader.read_manifest(manifest))
                    .err(),
            );
        }
    }
    let options = Options {
        nodes: vec![host.node.to_string()],
        ..Options::default()
    };
    let snapshot = loader
        .into_snapshot(&options)
        .map_err(|fault| faults.push(fault))
        .unwrap_or_default();
    faults
        .iter()
        .for_each(|fault| tracing::warn!("passed over: {fault}"));
    snapshot
}

/// The runtime holds a pod's name, labels, annotations and grace, which is enough to know most
/// providers.
fn guess(host: &Host, sandbox: &Sandbox, running: &[cri::Container]) -> Pod {
    let label = |key| Text::from(value(&sandbox.labels, key));
    let mut own = running
        .iter()
        .filter(|container| container.sandbox_id == sandbox.id);
    let grace = own.find_map(|it| {
        value(&it.annotations, "io.kubernetes.pod.terminationGracePeriod")
            .parse()
            .ok()
    });
    let source = value(&sandbox.annotations, "kubernetes.io/config.source");
    let static_pod = matches!(source, "file" | "http").then(|| StaticPod {
        uid: label(POD_UID),
        number: None,
        class: Text::default(),
        evidence: Evidence::MirrorAlone,
        mirror_refusal: None,
        from_url: source == "http",
    });
    let texts = |map: &BTreeMap<String, String>| {
        map.iter()
            .map(|(key, value)| (Text::from(key), Text::from(value)))
            .collect()
    };
    let meta = Meta {
        name: label(POD_NAME),
        namespace: label(POD_NAMESPACE),
        uid: if static_pod.is_some() {
            Text::default()
        } else {
            label(POD_UID)
        },
        labels: texts(&sandbox.labels),
        annotations: texts(&sandbox.annotations),
        ..Meta::default()
    };
    let restart_policy = if sandbox.labels.contains_key("job-name") {
        "Never"
    } else {
        "Always"
    }
    .into();
    let spec = Arc::new(PodSpec {
        termination_grace_period_seconds: grace,
        restart_policy,
        ..PodSpec::default()
    });
    Pod {
        meta,
        node: host.node.clone(),
        spec,
        static_pod: static_pod.map(Box::new),
        ..Pod::default()
    }
}
