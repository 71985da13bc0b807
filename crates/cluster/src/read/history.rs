//! Reads the traces of one pod, workload or node, and little else.

use futures::StreamExt;
use kube::api::ListParams;
use serde_json::Value;
use winddown_core::{
    drainer::Drainer,
    model::{KubeletDocument, Selector, Text},
    why::{self, EVENT_SELECTOR, PAGE_LABEL, Stop, Subject},
};
use winddown_input::{InputError, Kind, Loader, decode_value};

use super::{Wants, kubelets, lists::pages_in};
use crate::{ApiError, Cluster, resource_of};

/// For more nodes than this, the grace that their kubelets gave is left unknown.
const MOST_NODES: usize = 10;

fn failure(error: ApiError) -> InputError {
    InputError::new(error.message)
}

/// False if it may not be listed.
async fn list(
    cluster: &Cluster,
    loader: &mut Loader,
    kind: Kind,
    namespace: &str,
    params: ListParams,
) -> Result<bool, InputError> {
    let mut pages = pages_in(cluster.clone(), kind, namespace.into(), params);
    while let Some(page) = pages.next().await {
        if page.read_into(loader)?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Gives its JSON, if it exists.
async fn get(
    cluster: &Cluster,
    loader: &mut Loader,
    kind: Kind,
    (namespace, name): (&str, &str),
) -> Result<Option<String>, InputError> {
    let json = cluster
        .object(&resource_of(kind), namespace, name)
        .find_json()
        .await
        .map_err(failure)?;
    json.iter()
        .try_for_each(|it| loader.read_page(&kind.api_path(namespace), it))?;
    Ok(json)
}

/// The events that these field selectors choose, and the controller's records.
pub(super) async fn read_traces(
    cluster: &Cluster,
    loader: &mut Loader,
    namespace: &str,
    selectors: &[String],
) -> Result<(), InputError> {
    for fields in selectors {
        if !list(
            cluster,
            loader,
            Kind::Event,
            namespace,
            ListParams::default().fields(fields),
        )
        .await?
        {
            loader.note_history_gap("Events were not seen, for lack of the right to `list` them, so some stops may be missing.".into());
            break;
        }
    }
    for scope in ["", "/namespaces/kube-system"] {
        if let Ok(text) = cluster
            .get(&format!(
                "/api/v1{scope}/configmaps?labelSelector={PAGE_LABEL}"
            ))
            .await
        {
            return loader.read_page("/api/v1/configmaps", &text);
        }
    }
    loader.note_history_gap(
        "The controller's records were not seen, for lack of the right to `list` configmaps."
            .into(),
    );
    Ok(())
}

impl Cluster {
    pub async fn read_history(
        &self,
        loader: &mut Loader,
        subject: &Subject,
    ) -> Result<(), InputError> {
        let cluster = &self.with_retries();
        match subject {
            Subject::Pod { namespace, name } => {
                let exists = get(cluster, loader, Kind::Pod, (namespace, name))
                    .await?
                    .is_some();
                let selectors = [
                    format!("involvedObject.kind=Pod,involvedObject.name={name}"),
                    "reason=SuccessfulDelete".into(),
                ];
                read_traces(cluster, loader, namespace, &selectors).await?;
                let key = format!("{namespace}/{name}");
                if !exists && why::stops(loader.history()).iter().all(|it| it.pod != key) {
                    // For the nearest name.
                    list(cluster, loader, Kind::Pod, namespace, ListParams::default()).await?;
                    let namesakes = ListParams::default().fields(&format!("metadata.name={name}"));
                    _ = list(cluster, loader, Kind::Pod, "", namesakes).await;
                }
            }
            Subject::Workload {
                kind,
                namespace,
                name,
            } => {
                let kind = *Kind::ALL
                    .iter()
                    .find(|it| it.name() == *kind)
                    .expect("every workload is a kind that is read");
                let object = get(cluster, loader, kind, (namespace, name)).await?;
                let selector = object.as_ref().and_then(|it| {
                    decode_value::<Selector>(
                        &serde_json::from_str::<Value>(it).ok()?["spec"]["selector"],
                    )
                    .ok()
                });
                if object.is_none() {
                    list(cluster, loader, kind, namespace, ListParams::default()).await?;
                }
                let params = ListParams {
                    label_selector: selector.map(|it| it.to_string()),
                    ..ListParams::default()
                };
                list(cluster, loader, Kind::Pod, namespace, params).await?;
                read_traces(cluster, loader, namespace, &[EVENT_SELECTOR.into()]).await?;
            }
            Subject::Node(name) => return self.read_node_history(loader, name).await,
        }
        let stops = Vec::from_iter(
            why::stops(loader.history())
                .into_iter()
                .filter(|it| subject.covers(it) && !it.node.is_empty()),
        );
        let nodes = std::collections::BTreeSet::from_iter(stops.iter().map(|it| &it.node));
        // Whoever may see only a namespace still gets an answer.
        for node in nodes.into_iter().take(MOST_NODES) {
            let own = || stops.iter().filter(|it| it.node == *node);
            let Ok(Some(json)) = get(cluster, loader, Kind::Node, ("", node)).await else {
                continue;
            };
            if own().any(|it| !it.container.is_empty()) {
                let boots = ListParams::default()
                    .fields(&format!("reason=Rebooted,involvedObject.name={node}"));
                _ = list(cluster, loader, Kind::Event, "default", boots).await;
            }
            if own().any(Stop::needs_kubelet_settings)
                && self.converter.node(&json).is_ok_and(|it| !it.unreachable)
            {
                kubelets::read(
                    cluster,
                    loader,
                    vec![node.clone()],
                    &[KubeletDocument::Configz],
                    &|_| {},
                )
                .await;
            }
        }
        Ok(())
    }

    async fn read_node_history(&self, loader: &mut Loader, name: &Text) -> Result<(), InputError> {
        let json = self.node(name).find_json().await.map_err(failure)?;
        let node = json.map(|it| self.converter.node(&it)).transpose()?;
        let documents = Vec::from_iter(
            node.iter()
                .filter(|it| !it.unreachable)
                .map(|_| KubeletDocument::Configz),
        );
        let nodes = vec![name.to_string()];
        // A drain depends on the whole cluster.
        let wants = match node.as_ref().and_then(Drainer::of) {
            Some(_) => Wants::all_objects(),
            None => Wants {
                only_pods_of_nodes: true,
                ..Wants::default()
            },
        };
        self.read(
            loader,
            &Wants {
                history: true,
                documents,
                nodes,
                ..wants
            },
            &|_| {},
        )
        .await
    }
}
