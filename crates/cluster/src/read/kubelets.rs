//! Each kubelet's own documents, through the API server's proxy.

use std::time::Duration;

use futures::{StreamExt, stream};
use winddown_core::model::{KubeletDocument, Text};
use winddown_input::Loader;

use super::LoadProgress;
use crate::{ApiError, Cluster};

const CONCURRENT_NODES: usize = 32;
/// The API server waits 30 s for a dead node.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn read(
    cluster: &Cluster,
    loader: &mut Loader,
    nodes: Vec<Text>,
    documents: &[KubeletDocument],
    progress: &(dyn Fn(LoadProgress) + Sync),
) {
    if documents.is_empty() {
        return;
    }
    let (cluster, total) = (cluster.with_timeout(TIMEOUT), nodes.len());
    let asking: Vec<_> = nodes
        .into_iter()
        .map(|node| ask(&cluster, node, documents))
        .collect();
    let mut replies = stream::iter(asking)
        .buffer_unordered(CONCURRENT_NODES)
        .enumerate();
    while let Some((index, (node, answers))) = replies.next().await {
        for (&document, answer) in documents.iter().zip(answers) {
            loader.read_kubelet_answer(&node, document, answer);
        }
        let done = index + 1;
        progress(LoadProgress::Kubelets { done, total });
    }
}

/// After one refusal or silence the node is not asked again.
async fn ask(
    cluster: &Cluster,
    node: Text,
    documents: &[KubeletDocument],
) -> (Text, Vec<Result<String, String>>) {
    let (mut answers, mut lasting) = (Vec::new(), None::<String>);
    for document in documents {
        answers.push(match &lasting {
            Some(why) => Err(why.clone()),
            None => match cluster.get(&document.api_path(&node)).await {
                Ok(text) => Ok(text),
                Err(error) if error.code == Some(404) => {
                    Err(format!("the kubelet does not serve /{}", document.path()))
                }
                Err(error) => Err(lasting.insert(why_unreachable(&error)).clone()),
            },
        });
    }
    (node, answers)
}

fn why_unreachable(ApiError { code, message, .. }: &ApiError) -> String {
    // The rest names an address, which would make one cause look like many.
    let cause = match message.rsplit(": ").next().unwrap_or(message).trim() {
        _ if matches!(code, Some(401 | 403)) => {
            return "missing the right to `get nodes/proxy`".to_owned();
        }
        _ if message.contains("no preferred addresses found") => "its node has no address",
        last_clause => last_clause,
    };
    format!("the kubelet is unreachable ({cause})")
}
