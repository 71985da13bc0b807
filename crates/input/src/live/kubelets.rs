//! Each kubelet's own documents, through the API server's proxy.

use std::time::Duration;

use futures::{StreamExt, stream};
use kube::Client;
use winddown_core::model::{KubeletDocument, Source, Text};

use super::{
    Progress,
    fault::{Fault, get},
};
use crate::{Loader, parse::Input, snapshot_file::UnseenDocument};

const CONCURRENT_NODES: usize = 32;
/// The API server waits 30 s for a dead node.
const TIMEOUT: Duration = Duration::from_secs(10);

fn path(node: &str, document: KubeletDocument) -> String {
    format!("/api/v1/nodes/{node}/proxy/{}", document.path())
}

/// After one refusal or silence the node is not asked again.
async fn ask(
    client: Client,
    node: Text,
    documents: Vec<KubeletDocument>,
) -> (Text, Vec<Result<String, String>>) {
    let (mut answers, mut lasting) = (Vec::new(), None::<String>);
    for document in documents {
        let answer = match &lasting {
            Some(why) => Err(why.clone()),
            None => {
                get(&client, &path(&node, document), TIMEOUT).await.map_err(
                    |Fault { code, message, .. }| match code {
                        Some(401 | 403) => lasting
                            .insert("missing the right to `get nodes/proxy`".to_owned())
                            .clone(),
                        Some(404) => format!("the kubelet does not serve /{}", document.path()),
                        _ if message.contains("no preferred addresses found") => lasting
                            .insert(
                                "the kubelet is unreachable (its node has no address)".to_owned(),
                            )
                            .clone(),
                        // The address differs for each node, and would make one cause look like
                        // many.
                        _ => lasting
                            .insert(format!(
                                "the kubelet is unreachable ({})",
                                last_clause(&message)
                            ))
                            .clone(),
                    },
                )
            }
        };
        answers.push(answer);
    }
    (node, answers)
}

fn last_clause(message: &str) -> &str {
    message.rsplit(": ").next().unwrap_or(message).trim()
}

impl Loader {
    pub(super) async fn read_kubelets(
        &mut self,
        client: &Client,
        nodes: Vec<Text>,
        documents: &[KubeletDocument],
        progress: &(dyn Fn(Progress) + Sync),
    ) {
        let total = if documents.is_empty() {
            return;
        } else {
            nodes.len()
        };
        let asking: Vec<_> = nodes
            .into_iter()
            .map(|node| ask(client.clone(), node, documents.to_vec()))
            .collect();
        let mut replies = stream::iter(asking)
            .buffer_unordered(CONCURRENT_NODES)
            .enumerate();
        while let Some((index, (node, answers))) = replies.next().await {
            for (&document, answer) in documents.iter().zip(answers) {
                if let Err(why) =
                    answer.and_then(|text| self.read_kubelet_document(&node, document, &text))
                {
                    self.found.record.unseen.push(UnseenDocument {
                        node: node.clone(),
                        document,
                        why,
                    });
                }
            }
            progress(Progress::Kubelets {
                done: index + 1,
                total,
            });
        }
        self.found
            .record
            .unseen
            .sort_by(|a, b| (&a.node, a.document).cmp(&(&b.node, b.document)));
    }

    fn read_kubelet_document(
        &mut self,
        node: &Text,
        document: KubeletDocument,
        text: &str,
    ) -> Result<(), String> {
        let (first_layer, first_pod) = (self.found.layers.len(), self.found.kubelet_pods.len());
        let first_cut = self.cut_items.as_ref().map_or(0, Vec::len);
        let understood = self.read_input(Input::whole(&Source::named(path(node, document)), text));
        self.found.layers[first_layer..]
            .iter_mut()
            .for_each(|found| found.node = node.clone());

        // The API's list already has every pod but the static ones.
        let is_static: Vec<bool> = self.found.kubelet_pods[first_pod..]
            .iter()
            .map(crate::assemble::is_listed_as_static)
            .collect();
        retain_tail(&mut self.found.kubelet_pods, first_pod, &is_static);
        self.cut_items
            .iter_mut()
            .for_each(|cut| retain_tail(cut, first_cut, &is_static));
        match understood {
            Ok(true) => Ok(()),
            _ => Err(format!(
                "the kubelet's /{} could not be read",
                document.path()
            )),
        }
    }
}

fn retain_tail<T>(list: &mut Vec<T>, start: usize, keep: &[bool]) {
    let mut keep = keep.iter();
    list.extract_if(start.., |_| keep.next() == Some(&false))
        .for_each(drop);
}
