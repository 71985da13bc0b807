//! The flags that say what to read.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use winddown_cluster::{
    Connection,
    read::{LoadProgress, Wants},
};
use winddown_core::{
    apply::apply,
    model::{Node, Snapshot, Version},
};
use winddown_input::{
    InputError, Loader, Options, PassedOver,
    repository::{Excludes, FolderOptions},
};

use crate::examples::Example;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Input (the live cluster, unless -f or --example is given)")]
pub struct InputFlags {
    /// A file, a folder or - for standard input; repeats
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// Lay these manifests over the input, as kubectl apply would; repeats
    #[arg(long, value_name = "PATH")]
    pub with: Vec<PathBuf>,
    /// Leave out the files of a folder that match, as in .gitignore; repeats
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
    /// Run neither Kustomize nor Helm on a folder
    #[arg(long, hide_short_help = true)]
    pub no_render: bool,
    /// Those of `winddown.toml`.
    #[arg(skip)]
    pub more_excludes: Excludes,
    /// The kubelet's manifest folder
    #[arg(long, value_name = "DIR")]
    pub static_pods: Option<PathBuf>,
    /// A built-in cluster
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(Example::names()).try_map(|name| Example::named(&name)))]
    pub example: Option<Example>,
    /// Plan for this version [default: each node's own, else the newest known]
    #[arg(long, value_name = "X.Y[.Z]")]
    pub kubernetes_version: Option<Version>,
    /// The k0s worker profile that the nodes run
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    pub worker_profile: Option<String>,
}

impl InputFlags {
    /// The snapshot lives until the process ends: freeing a large one takes longer than planning
    /// it.
    pub fn load(&self, connection: &Connection, wants: &Wants) -> Result<&'static mut Snapshot> {
        let mut loader = Loader::default();
        self.read(&mut loader, connection, wants)?;
        if loader.is_empty() && !self.is_live() {
            bail!(
                "found no object to plan with. {}",
                PassedOver::sentences(loader.passed_over()).join(" ")
            );
        }
        let snapshot = Box::leak(Box::new(loader.into_snapshot(&self.options(&wants.nodes))?));
        self.apply_change(snapshot)?;
        Ok(snapshot)
    }

    fn folder_options(&self) -> Result<FolderOptions> {
        let mut excludes = self.more_excludes.clone();
        excludes.add(".".as_ref(), &self.exclude)?;
        Ok(FolderOptions {
            excludes,
            no_render: self.no_render,
        })
    }

    /// Applies `--with`, and gives the files of it that were passed over.
    pub fn apply_change(&self, snapshot: &mut Snapshot) -> Result<Vec<PassedOver>> {
        if self.with.is_empty() {
            return Ok(Vec::new());
        }
        let (mut loader, options) = (Loader::default(), self.folder_options()?);
        self.with
            .iter()
            .try_for_each(|it| loader.read_path(it, &options))?;
        if loader.is_empty() {
            bail!("found no Kubernetes object in --with");
        } else if let Some(object) = loader.defined_twice() {
            bail!(
                "--with defines {object} more than once; name the overlay or environment that goes to this cluster"
            );
        } else if let Some(file) = loader
            .passed_over()
            .iter()
            .find(|it| it.reason.is_unrendered())
        {
            bail!(
                "--with needs {} as it would be applied, but it was {}",
                file.file,
                file.explanation
            );
        }
        let passed_over = loader.passed_over().to_vec();
        let (change, classes) = loader.into_manifests();
        apply(snapshot, change, classes).map_err(|it| {
            InputError::at(&it.origin, format!("the API server refuses it: {}", it.why))
        })?;
        Ok(passed_over)
    }

    pub fn is_live(&self) -> bool {
        self.files.is_empty() && self.example.is_none()
    }

    pub fn read(&self, loader: &mut Loader, connection: &Connection, wants: &Wants) -> Result<()> {
        if let Some(example) = self.example {
            example.read(loader)?;
        }
        if let Some(folder) = &self.static_pods {
            loader.read_static_pods(folder)?;
        }
        let options = self.folder_options()?;
        self.files
            .iter()
            .try_for_each(|it| loader.read_path(it, &options))?;
        // A changed pod may have to go to another node.
        let whole = Wants {
            kinds: Wants::everything().kinds,
            only_pods_of_nodes: false,
            ..wants.clone()
        };
        let wants = if self.with.is_empty() { wants } else { &whole };
        if self.is_live() {
            tokio::runtime::Runtime::new()?.block_on(async {
                anyhow::Ok(
                    connection
                        .connect()
                        .await?
                        .read(loader, wants, &read_progress())
                        .await?,
                )
            })?;
        } else if loader.has_no_trace_of_kubernetes() {
            let names =
                winddown_core::wording::some_of(self.files.iter().map(|path| path.display()));
            bail!("found no Kubernetes object and no kubelet setting in {names}");
        }
        Ok(())
    }

    pub fn options(&self, nodes: &[String]) -> Options {
        Options {
            nodes: nodes.to_vec(),
            version: self.kubernetes_version,
            worker_profile: self.worker_profile.clone(),
        }
    }
}

/// Shows how far a read has come, on a terminal and until it is dropped.
pub fn read_progress() -> impl Fn(LoadProgress) + Sync {
    let bar = ProgressBar::new_spinner()
        .with_message("Reading the cluster")
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    let counted = ProgressStyle::with_template("Asking kubelets {bar:40} {pos}/{len}")
        .expect("the template is valid");
    move |progress| match progress {
        LoadProgress::Listing { objects } => {
            bar.set_message(format!("Reading the cluster: {objects} nodes and pods"))
        }
        LoadProgress::Kubelets { done, total } => {
            bar.set_style(counted.clone());
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    }
}

/// There is no plan for a kubelet that would not start.
pub fn require_valid_kubelets(nodes: &[&Node]) -> Result<(), InputError> {
    for kubelet in nodes.iter().filter_map(|node| node.kubelet.as_ref()) {
        if let Some(fault) = kubelet.faults().first() {
            let cause = format!("the kubelet would not start: invalid configuration: {fault}");
            return Err(kubelet
                .origin_of(&fault.field)
                .map_or_else(|| InputError::new(&cause), |at| InputError::at(&at, &cause)));
        }
    }
    Ok(())
}
