//! Takes in what a live cluster answers. `winddown_cluster::read` makes the requests.

use winddown_core::model::{
    ApiKind, Assumption, KubeletDocument, ListFailure, Source, Text, Timestamp,
};

use crate::{InputError, Kind, Loader, parse::Input, record::UnseenDocument};

impl Loader {
    pub fn note_taken_at(&mut self, time: Timestamp) {
        self.found.record.taken_at = Some(time);
    }

    /// Reads one page of a list, which came from this path of the API.
    pub fn read_page(&mut self, path: &str, text: &str) -> Result<(), InputError> {
        if self.read_input(Input::whole(&Source::named(path), text))? {
            return Ok(());
        }
        let cause = "the answer is not a Kubernetes list; check the server's address";
        Err(InputError::about(path, cause))
    }

    /// The cluster lacks this custom resource, so there is none of it.
    pub fn note_absent(&mut self, kind: Kind) {
        self.note_collected(Some(kind));
    }

    /// The API did not list these kinds, so there may be any number of them.
    pub fn note_not_listed(&mut self, kinds: &[impl Into<ApiKind> + Copy], why: ListFailure) {
        let kinds = kinds.iter().map(|kind| (*kind).into()).collect();
        self.found
            .record
            .assumptions
            .push(Assumption::NotListed { kinds, why });
    }

    /// What only `why` reads could not be listed. That makes no plan less sure.
    pub fn note_history_gap(&mut self, sentence: String) {
        self.found
            .history
            .iter_mut()
            .for_each(|it| it.gaps.push(sentence.clone()));
    }

    pub fn node_names(&self) -> impl Iterator<Item = &Text> {
        self.found.snapshot.nodes.iter().map(|node| &node.meta.name)
    }

    /// An autoscaler manages only such nodes.
    pub fn has_node_with_provider_id(&self) -> bool {
        self.found
            .snapshot
            .nodes
            .iter()
            .any(|it| !it.provider_id.is_empty())
    }

    pub fn count_nodes_and_pods(&self) -> usize {
        self.found.pods.len() + self.found.snapshot.nodes.len()
    }

    /// Reads a kubelet's answer, or notes why there is none.
    pub fn read_kubelet_answer(
        &mut self,
        node: &Text,
        document: KubeletDocument,
        answer: Result<String, String>,
    ) {
        if let Err(why) = answer.and_then(|text| self.read_kubelet_document(node, document, &text))
        {
            let unseen = &mut self.found.record.unseen;
            let at = unseen.partition_point(|it| (&it.node, it.document) < (node, document));
            let node = node.clone();
            unseen.insert(
                at,
                UnseenDocument {
                    node,
                    document,
                    why,
                },
            );
        }
    }

    fn read_kubelet_document(
        &mut self,
        node: &Text,
        document: KubeletDocument,
        text: &str,
    ) -> Result<(), String> {
        let (first_layer, first_pod) = (self.found.layers.len(), self.found.kubelet_pods.len());
        let first_cut = self.found.cut_items.as_ref().map_or(0, Vec::len);
        let understood =
            self.read_input(Input::whole(&Source::named(document.api_path(node)), text));
        self.found.layers[first_layer..]
            .iter_mut()
            .for_each(|found| found.node = node.clone());

        // The API's list already has every pod but the static ones.
        let is_static: Vec<bool> = self.found.kubelet_pods[first_pod..]
            .iter()
            .map(crate::assemble::is_listed_as_static)
            .collect();
        retain_tail(&mut self.found.kubelet_pods, first_pod, &is_static);
        self.found
            .cut_items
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
