//! Parts a repository into the environments that are each judged on their own.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::Path,
    sync::Arc,
};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use winddown_core::{
    model::{Origin, Snapshot},
    rules::{Finding, Severity},
};

use super::branches::{Branches, branches};
use crate::{
    InputError, Loader, Options,
    assemble::assemble,
    found::Found,
    part::{Part, Trace},
};

#[derive(Default)]
pub struct Environment {
    pub snapshot: Snapshot,
    pub name: String,
    /// Those that it does not share with the other environments.
    own_objects: FxHashSet<String>,
    own_sources: FxHashSet<usize>,
    unsure_objects: FxHashSet<String>,
    traces: FxHashMap<(usize, usize), Vec<Trace>>,
}

fn identity(origin: &Origin) -> (usize, usize) {
    (Arc::as_ptr(&origin.source).addr(), origin.range.start)
}

impl Environment {
    pub fn whole(snapshot: Snapshot) -> Self {
        Self {
            snapshot,
            ..Self::default()
        }
    }

    /// Names the environment, points at the source files, and makes no error of what may be patched.
    pub fn complete(&self, finding: &mut Finding) {
        let is_among =
            |objects: &FxHashSet<String>| finding.objects.iter().any(|it| objects.contains(it));
        if is_among(&self.unsure_objects) && finding.severity == Severity::Error {
            finding.severity = Severity::Warning;
            finding.message += " A patch that was not rendered may change that.";
        }
        let is_own = is_among(&self.own_objects)
            || finding
                .places
                .iter()
                .any(|it| self.own_sources.contains(&identity(it).0));
        finding
            .environments
            .extend((is_own && self.name != ".").then(|| self.name.clone()));
        for place in &mut finding.places {
            let mut traces = self.traces.get(&identity(place)).into_iter().flatten();
            traces
                .find_map(|it| it.locate(place))
                .into_iter()
                .for_each(|it| *place = it);
        }
    }

    /// Whether an overlay changes the value at this place, so that editing it would not help.
    pub fn is_patched(&self, place: &Origin) -> bool {
        let mut traces = self.traces.get(&identity(place)).into_iter().flatten();
        traces.any(|it| it.is_patched(place))
    }

    fn note(&mut self, part: &Part, is_own: bool) {
        for (name, _) in part.found.manifests_by_name() {
            self.unsure_objects
                .extend(part.is_unsure.then(|| name.clone()));
            self.own_objects.extend(is_own.then_some(name));
        }
        let layers = part.found.layers.iter().filter(|_| is_own);
        self.own_sources
            .extend(layers.map(|it| identity(&it.layer.origin).0));
        for trace in &part.traces {
            self.traces
                .entry(identity(&trace.origin))
                .or_default()
                .push(trace.clone());
        }
    }
}

impl Loader {
    /// The first name of an object that several files of a folder define.
    pub fn defined_twice(&self) -> Option<String> {
        let mut seen = FxHashSet::default();
        let names = self.parts.iter().flat_map(|it| {
            BTreeSet::from_iter(it.found.manifests_by_name().into_iter().map(|it| it.0))
        });
        names.into_iter().find(|it| !seen.insert(it.clone()))
    }

    /// At least one. What belongs to no environment is part of all that use its namespace.
    pub fn into_environments(mut self, options: &Options) -> Result<Vec<Environment>, InputError> {
        self.parts.push(Part {
            found: self.found,
            ..Part::default()
        });
        let (branches, mut shared, mut rest) = (
            branches(&self.parts),
            Found::default(),
            Environment::default(),
        );
        let mut by_branches = BTreeMap::<Branches, Vec<Part>>::new();
        for (part, branches) in self.parts.into_iter().zip(branches) {
            if branches.is_empty() {
                rest.note(&part, false);
                shared.absorb(part.found);
            } else {
                // The classes of a cluster are often kept apart from its workloads.
                shared.classes.splice(..0, part.found.classes.clone());
                by_branches.entry(branches).or_default().push(part);
            }
        }
        let mut by_branch = FxHashMap::<&OsString, Vec<&Branches>>::default();
        by_branches.keys().for_each(|it| {
            by_branch
                .entry(it.first().expect("it has one"))
                .or_default()
                .push(it)
        });
        let namespaces_of = |parts: &[&Part]| {
            let objects = parts.iter().flat_map(|it| it.found.manifests_by_name());
            FxHashSet::from_iter(objects.map(|it| it.1.namespace.to_string()))
        };
        let environment = |(branches, own): (&Branches, &Vec<Part>)| {
            let near = branches.iter().filter_map(|it| by_branch.get(it)).flatten();
            let parts = Vec::from_iter(
                near.filter(|it| it.is_subset(branches))
                    .flat_map(|it| &by_branches[*it]),
            );
            let (mut found, namespaces) = (shared.clone(), namespaces_of(&parts));
            if parts.iter().all(|it| it.found.layers.is_empty()) {
                found.keep_namespaces(|it| namespaces.contains(it));
            }
            let is_fork = |path: &&Path| path.file_name().is_some_and(|it| branches.contains(it));
            let name = own[0]
                .path
                .ancestors()
                .find(is_fork)
                .filter(|_| !own[0].stands_alone)
                .unwrap_or(&own[0].path);
            let mut environment = Environment {
                name: name.display().to_string(),
                unsure_objects: rest.unsure_objects.clone(),
                traces: rest.traces.clone(),
                ..Environment::default()
            };
            for part in parts {
                environment.note(part, own.as_ptr_range().contains(&std::ptr::from_ref(part)));
                found.absorb(part.found.clone());
            }
            Ok(Environment {
                snapshot: assemble(found, options)?,
                ..environment
            })
        };
        let environments: Vec<Result<_, InputError>> =
            by_branches.par_iter().map(environment).collect();
        let taken = namespaces_of(&Vec::from_iter(by_branches.values().flatten()));
        shared.keep_namespaces(|it| !taken.contains(it));
        rest.snapshot = assemble(shared, options)?;
        [Ok(rest)].into_iter().chain(environments).collect()
    }
}
