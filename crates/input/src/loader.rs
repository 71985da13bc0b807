//! Gathers the items of every source.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use rayon::prelude::*;
use winddown_core::{model::*, why::History};

use crate::{
    Converter, InputError, Kind, Options, assemble,
    dump_logs::blank_logs,
    found::Found,
    kubelet::{self, FoundLayer},
    limits,
    objects::Item,
    parse::{Document, Input, Piece, Top, TypeName},
    part::{Part, PassedOver},
    snapshot_file, variables,
};

/// Items are converted this many at a time, which bounds what is held between parsing and filing.
const BATCH: usize = 2048;

#[derive(Default)]
pub struct Loader {
    pub(crate) converter: Arc<Converter>,
    pub(crate) found: Found,
    /// What was read before `found`, if that included a folder.
    pub(crate) parts: Vec<Part>,
    pub(crate) passed_over: Vec<PassedOver>,
    pub(crate) static_pod_folder: Option<PathBuf>,
    pub(crate) objects: usize,
}

/// What became of one piece of text.
#[expect(clippy::large_enum_variant, reason = "nested lists are rare")]
pub(crate) enum Read<'a> {
    Item(Converted),
    List(TypeName, Vec<Piece<'a>>),
}

pub(crate) struct Converted {
    pub item: Item,
    kind: Option<Kind>,
    cut: Option<String>,
    unknown_values: Vec<UnknownValue>,
    history: Option<Box<History>>,
}

impl Converted {
    pub fn pod(pod: Pod) -> Self {
        Self {
            item: Item::Pod(pod),
            kind: Some(Kind::Pod),
            cut: None,
            unknown_values: Vec::new(),
            history: None,
        }
    }
}

impl Loader {
    /// A loader that can also [write a snapshot file](Self::write_snapshot).
    pub fn for_snapshot_file() -> Self {
        Self {
            found: Found {
                cut_items: Some(Vec::new()),
                ..Found::default()
            },
            ..Self::default()
        }
    }

    /// A loader that can also [give a history](Self::history).
    pub fn for_history() -> Self {
        Self {
            found: Found {
                history: Some(History::default()),
                ..Found::default()
            },
            ..Self::default()
        }
    }

    /// Of what has been read so far.
    pub fn history(&mut self) -> &mut History {
        self.join_parts();
        let history = self.found.history.get_or_insert_default();
        history.has_events = self.found.record.collected.contains(Kind::Event.name());
        history
    }

    /// An empty one that reads in the same way.
    pub(crate) fn sibling(&self) -> Self {
        let found = Found {
            cut_items: self.found.cut_items.as_ref().map(|_| Vec::new()),
            history: self.found.history.as_ref().map(|_| History::default()),
            ..Found::default()
        };
        Self {
            converter: self.converter.clone(),
            found,
            ..Self::default()
        }
    }

    /// Makes one cluster of all that was read, whatever environments it has.
    pub fn join_parts(&mut self) {
        let last = std::mem::take(&mut self.found);
        for part in std::mem::take(&mut self.parts) {
            self.found.absorb(part.found);
        }
        self.found.absorb(last);
        for sentence in PassedOver::sentences(&std::mem::take(&mut self.passed_over)) {
            self.assume(sentence);
        }
    }

    pub fn into_snapshot(mut self, options: &Options) -> Result<Snapshot, InputError> {
        self.join_parts();
        assemble::assemble(self.found, options)
    }

    /// The objects as they were written, before admission and placement, and beside them the
    /// priority classes.
    pub fn into_manifests(mut self) -> (Snapshot, Vec<PriorityClass>) {
        if !self.found.layers.is_empty() || self.parts.iter().any(|it| !it.found.layers.is_empty())
        {
            self.assume(
                "Kubelet settings cannot be applied to a cluster, and are left out of the change."
                    .into(),
            );
        }
        self.join_parts();
        let Found {
            pods,
            workloads,
            classes,
            snapshot,
            record,
            ..
        } = self.found;
        (
            Snapshot {
                pods,
                workloads,
                assumptions: record.assumptions,
                unknown_values: record.unknown_values,
                ..snapshot
            },
            classes,
        )
    }

    /// Writes all that was read, one item to a line. The loader must come from
    /// [`Loader::for_snapshot_file`].
    pub fn write_snapshot(&self, options: &Options, out: &mut impl Write) -> io::Result<()> {
        let cut_items = self.found.cut_items.as_deref().unwrap_or_default();
        snapshot_file::write(&self.found, cut_items, options, out)
    }

    /// What was asked for and could not be read.
    pub fn gaps(&self) -> Vec<String> {
        self.found.record.gaps()
    }

    pub fn is_empty(&self) -> bool {
        self.objects == 0
    }

    /// States something that the reader had to leave out or assume.
    pub fn assume(&mut self, sentence: String) {
        self.found
            .record
            .assumptions
            .push(Assumption::Other(sentence));
    }

    pub fn add_layer(&mut self, layer: FoundLayer) {
        self.file(Item::Layers(vec![layer]));
    }

    /// Reads a text of any supported kind. It is an error if the text is something else altogether.
    pub fn read_source(&mut self, source: Source) -> Result<(), InputError> {
        let name = source.name.clone();
        if source
            .text
            .as_ref()
            .is_none_or(|text| text.trim().is_empty())
        {
            self.assume(format!(
                "{name} is empty; the command that wrote it may have failed."
            ));
        }
        let cause = "holds no Kubernetes object or kubelet setting; save objects with `kubectl get -o yaml`";
        if self.read_any(source)? {
            Ok(())
        } else {
            Err(InputError::about(name, cause))
        }
    }

    /// Whether the text was understood; an empty one is.
    pub(crate) fn read_any(&mut self, mut source: Source) -> Result<bool, InputError> {
        source.text.iter_mut().for_each(blank_logs);
        let large = source
            .text
            .take_if(|text| text.len() > limits::KEPT_TEXT_BYTES);
        let source = Arc::new(source);
        let input = Input::whole(
            &source,
            large
                .as_deref()
                .or(source.text.as_deref())
                .unwrap_or_default(),
        );
        if let Some(flags) = kubelet::find_flags(input)? {
            self.add_layer(flags);
            return Ok(true);
        }
        self.read_input(input)
    }

    pub(crate) fn read_input(&mut self, input: Input) -> Result<bool, InputError> {
        let (before, mut singles, mut strange) = (self.objects, Vec::new(), false);
        for top in input.split()? {
            match top {
                Top::Single(piece) => singles.push(piece),
                Top::List { type_name, items } => {
                    strange |= self.read_list(input, &type_name, items)?
                }
            }
        }
        strange |= self.read_pieces(input, None, singles)?;
        Ok(self.objects > before || !strange)
    }

    fn read_list<'a>(
        &mut self,
        input: Input<'a>,
        list: &TypeName,
        items: Vec<Piece<'a>>,
    ) -> Result<bool, InputError> {
        self.objects += usize::from(!list.kind.is_empty());
        let of_items = list.of_items();
        self.file_list(of_items.as_ref(), |loader| {
            loader.read_pieces(input, of_items.as_ref(), items)
        })
    }

    /// Notes what a list tells beyond its items.
    pub(crate) fn file_list<T>(
        &mut self,
        of_items: Option<&TypeName>,
        file_items: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let kind = of_items.and_then(Kind::of);
        self.found
            .record
            .collected
            .extend(kind.map(|kind| kind.name().into()));
        let (first_pod, first_cut) = (
            self.found.pods.len(),
            self.found.cut_items.as_ref().map_or(0, Vec::len),
        );
        let filed = file_items(self);

        // The API's own list of nothing but mirror pods has the first annotation too.
        let from_kubelet =
            |pod: &Pod| pod.meta.annotations.has("kubernetes.io/config.source") && !pod.is_static();
        if kind == Some(Kind::Pod) && self.found.pods[first_pod..].iter().all(from_kubelet) {
            self.found
                .kubelet_pods
                .extend(self.found.pods.drain(first_pod..));
            self.found
                .cut_items
                .iter_mut()
                .flat_map(|cut| &mut cut[first_cut..])
                .for_each(snapshot_file::mark_kubelet_pod);
        }
        filed
    }

    /// Whether any piece was no Kubernetes object.
    fn read_pieces<'a>(
        &mut self,
        input: Input<'a>,
        of_items: Option<&TypeName>,
        pieces: Vec<Piece<'a>>,
    ) -> Result<bool, InputError> {
        if self.objects + pieces.len() > limits::OBJECTS {
            let cause = format!(
                "the input holds more than the limit of {} objects",
                limits::OBJECTS
            );
            return Err(InputError::about(&input.source.name, cause));
        }
        // A large dump is nearly all pods, and a list that doubles as it grows would leave their
        // size unused.
        if pieces.len() > BATCH {
            self.found.pods.reserve(pieces.len());
        }
        let (mut pieces, mut strange) = (pieces.into_iter(), false);
        while pieces.len() > 0 {
            let batch: Vec<Piece> = pieces.by_ref().take(BATCH).collect();
            let read: Vec<_> = batch
                .into_par_iter()
                .map(|piece| self.convert(input.parse(piece, of_items)?))
                .collect();
            for read in read {
                match read? {
                    Read::List(type_name, items) => {
                        strange |= self.read_list(input, &type_name, items)?
                    }
                    Read::Item(converted) => {
                        strange |= matches!(converted.item, Item::Other);
                        self.file_converted(converted);
                    }
                }
            }
        }
        Ok(strange)
    }

    pub(crate) fn convert<'a>(&self, mut document: Document<'a>) -> Result<Read<'a>, InputError> {
        if let Some(items) = document.take_items() {
            return Ok(Read::List(document.type_name, items));
        }
        let kind = match document.type_name.kind.as_str() {
            "" => Kind::by_shape(&*document.value()?),
            _ => Kind::of(&document.type_name),
        };
        let mut unknown_values = Vec::new();
        match kind {
            _ if !variables::are_in(&document) => {}
            Some(kind) => unknown_values = variables::fill(&mut document, kind)?,
            None => variables::fill_defaults(&mut document)?,
        }
        let item = if kind.is_none() && document.type_name.group() == snapshot_file::GROUP {
            snapshot_file::read_item(&document, &self.converter)?
        } else {
            self.converter.item(&document, kind)?
        };
        let cut = if self.found.cut_items.is_some() {
            snapshot_file::cut(&document, kind, &item)?
        } else {
            None
        };
        let history = self
            .found
            .history
            .as_ref()
            .and_then(|_| crate::history::read(&document, kind, &item));
        Ok(Read::Item(Converted {
            history,
            item,
            kind,
            cut,
            unknown_values,
        }))
    }

    pub(crate) fn file_converted(
        &mut self,
        Converted {
            item,
            kind,
            cut,
            unknown_values,
            history,
        }: Converted,
    ) {
        self.found
            .history
            .iter_mut()
            .zip(history)
            .for_each(|(all, own)| all.absorb(*own));
        self.found.record.unknown_values.extend(unknown_values);
        self.note_collected(kind);
        self.found
            .cut_items
            .iter_mut()
            .zip(cut)
            .for_each(|(items, cut)| items.push(cut));
        self.file(item);
    }

    pub(crate) fn note_collected(&mut self, kind: Option<Kind>) {
        let collected: &mut BTreeSet<Text> = &mut self.found.record.collected;
        if let Some(kind) = kind.filter(|kind| !collected.contains(kind.name())) {
            collected.insert(kind.name().into());
        }
    }

    pub(crate) fn file(&mut self, item: Item) {
        self.objects += usize::from(!matches!(item, Item::Other));
        let Found { snapshot, .. } = &mut self.found;
        match item {
            Item::Pod(pod) => self.found.pods.push(pod),
            Item::KubeletPod(pod) => self.found.kubelet_pods.push(pod),
            Item::Manifest(origin, pod) => self.found.manifests.push((origin, pod)),
            Item::Class(class) => self.found.classes.push(*class),
            Item::Workload(workload) => self.found.workloads.push(*workload),
            Item::Layers(layers) => self.found.layers.extend(layers),
            Item::Stats(summary) => self.found.stats.push(*summary),
            Item::Record(record, file) => {
                snapshot.snapshot_files.push(file);
                self.found.record.absorb(*record);
            }
            Item::Node(node) => snapshot.nodes.push(*node),
            Item::Budget(budget) => snapshot.budgets.push(*budget),
            Item::Autoscaler(autoscaler) => snapshot.autoscalers.push(*autoscaler),
            Item::Namespace(meta) => snapshot.namespaces.push(meta),
            Item::Claim(claim) => snapshot.storage.claims.push(*claim),
            Item::Volume(volume) => snapshot.storage.volumes.push(*volume),
            Item::StorageClass(class) => snapshot.storage.classes.push(*class),
            Item::CsiNode(node) => snapshot.storage.csi_nodes.push(*node),
            Item::Attachment(attachment) => snapshot.storage.attachments.push(*attachment),
            Item::Service(service) => snapshot.services.push(*service),
            Item::Quota(quota) => snapshot.quotas.push(*quota),
            Item::Webhooks(webhooks) => snapshot.webhooks.push(*webhooks),
            Item::NodePool(pool) => snapshot.node_pools.push(*pool),
            Item::NodeClaim(claim) => snapshot.node_claims.push(*claim),
            Item::AutoscalerStatus(status) => snapshot.autoscaler_status = Some(*status),
            Item::VirtualMachine(machine) => snapshot.virtual_machines.push(*machine),
            Item::Unread | Item::Other => {}
        }
    }
}
