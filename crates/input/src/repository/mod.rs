//! Reads a folder as people keep it: with templates, overlays, charts and several environments.

mod branches;
mod environments;
mod helm;
mod kustomization;
mod kustomize;
mod plain;
mod render;
mod trace;
mod walk;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

pub use environments::Environment;
use kustomization::{Kustomizations, Root};
use path_clean::PathClean;
use plain::Content;
use rayon::prelude::*;
pub use walk::Excludes;
use winddown_core::model::Pod;

use crate::{InputError, Loader, PassedOver, Reason, limits, part::Part};

#[derive(Default)]
pub struct FolderOptions {
    pub excludes: Excludes,
    /// Runs neither Kustomize nor Helm.
    pub no_render: bool,
}

impl Loader {
    /// Reads a file, `-`, or a folder.
    pub fn read_path(&mut self, path: &Path, options: &FolderOptions) -> Result<(), InputError> {
        match path.is_dir() {
            true => self.read_folder(path, options),
            false => self.read_file(path),
        }
    }

    pub fn passed_over(&self) -> &[PassedOver] {
        &self.passed_over
    }

    fn read_folder(&mut self, folder: &Path, options: &FolderOptions) -> Result<(), InputError> {
        let empty = self.sibling().found;
        let earlier = std::mem::replace(&mut self.found, empty);
        self.parts.push(Part {
            found: earlier,
            ..Part::default()
        });

        let mut files = walk::files(folder, &options.excludes, &mut self.passed_over)?;
        if let Some(own) = &self.static_pod_folder {
            files.retain(|it| {
                it.parent().and_then(|it| it.canonicalize().ok()).as_ref() != Some(own)
            });
        }
        let charts = helm::take_charts(&mut files);
        let kustomizations = Kustomizations::among(&files);
        files.retain(|it| !kustomizations.uses(it));
        let roots = kustomizations.roots();

        let documents = trace::Documents::default();
        let render_root = |root| kustomize::render(self, root, options, &documents);
        let overlays: Vec<_> = roots.par_iter().map(render_root).collect();
        let charts: Vec<_> = charts
            .par_iter()
            .map(|it| helm::render(self, it, options))
            .collect();

        let unrendered = roots
            .iter()
            .zip(&overlays)
            .filter(|it| it.1.0.is_none())
            .map(|it| it.0);
        let unrendered = Vec::from_iter(unrendered);
        let wanted = BTreeSet::from_iter(
            files
                .iter()
                .chain(unrendered.iter().flat_map(|it| it.resources())),
        );
        let read: Vec<_> = wanted
            .into_par_iter()
            .map(|it| (it, plain::read(self, it, kustomizations.is_beside(it))))
            .collect();
        let mut contents = BTreeMap::new();
        for (path, content) in read {
            match content? {
                Content::Objects(loader) => {
                    self.objects += loader.objects;
                    contents.insert(path, loader.found);
                }
                Content::PassedOver(file) => self.passed_over.push(file),
                Content::Other => {}
            }
        }
        if self.objects > limits::OBJECTS {
            return Err(InputError::about(
                folder.display(),
                format!("holds more than the limit of {} objects", limits::OBJECTS),
            ));
        }
        let raw_part = |root: &&Root| {
            let mut part = Part {
                path: root.folder().into(),
                stands_alone: true,
                is_unsure: true,
                ..Part::default()
            };
            root.resources()
                .filter_map(|it| contents.get(it))
                .for_each(|it| part.found.absorb(it.clone()));
            part
        };
        self.parts
            .extend(Vec::from_iter(unrendered.iter().map(raw_part)));
        for (part, passed_over) in overlays.into_iter().chain(charts) {
            self.objects += usize::from(part.is_some());
            self.parts.extend(part);
            self.passed_over.extend(passed_over);
        }
        let mut likely_static = BTreeSet::new();
        for path in &files {
            let Some(found) = contents.remove(path) else {
                continue;
            };
            likely_static.extend(found.pods.iter().filter_map(folder_if_likely_static));
            // It may be a patch that nothing uses at present.
            let is_unsure = kustomizations.is_beside(path);
            self.parts.push(Part {
                path: path.clean(),
                found,
                is_unsure,
                ..Part::default()
            });
        }
        for folder in likely_static {
            self.assume(format!(
                "The pods in {0} are taken as ordinary pods. If they are static, a kubelet ranks them \
                 differently: add --static-pods {0}.",
                folder.display()
            ));
        }
        self.passed_over.sort_by(|a, b| a.file.cmp(&b.file));
        self.passed_over
            .dedup_by(|a, b| a.file == b.file && a.reason == b.reason);
        Ok(())
    }

    /// Whether nothing was read, and nothing that was passed over could hold an object.
    pub fn has_no_trace_of_kubernetes(&self) -> bool {
        self.is_empty()
            && !self
                .passed_over
                .iter()
                .any(|it| Reason::hides_objects(it.reason))
    }
}

fn folder_if_likely_static(pod: &Pod) -> Option<PathBuf> {
    let is_system = pod.spec.host_network || pod.meta.namespace == "kube-system";
    let file = pod
        .origin
        .source
        .path
        .as_deref()
        .filter(|_| !pod.meta.is_admitted() && is_system)?;
    let folder = file.parent()?;
    (folder.ends_with("manifests") || folder.ends_with("pod-manifests")).then(|| folder.into())
}
