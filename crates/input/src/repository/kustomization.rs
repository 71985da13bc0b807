//! Which files and bases each kustomization uses.
//!
//! Upstream: <https://github.com/kubernetes-sigs/kustomize/blob/12f9e6391464b3ad9dd3fe8182049dc1b1772990/api/types/kustomization.go>

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use path_clean::PathClean;
use serde_json::Value;

use crate::{PassedOver, Reason, parse_value, parse_yaml, read_text};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const RESOURCE_KEYS: [&str; 2] = ["resources", "bases"];
const PLUGIN_KEYS: [&str; 3] = ["generators", "transformers", "validators"];
const PATCH_KEYS: [&str; 3] = ["patches", "patchesStrategicMerge", "patchesJson6902"];
/// The keys under which a single string is a path.
const PATH_KEYS: [&str; 8] = [
    "path",
    "paths",
    "files",
    "envs",
    "env",
    "crds",
    "configurations",
    "patchesStrategicMerge",
];

#[derive(Default)]
pub(super) struct Kustomization {
    pub file: PathBuf,
    /// Without what is remote or needs a plugin.
    pub content: Value,
    pub left_out: Vec<PassedOver>,
    /// Something that was left out could change the rest.
    pub is_unsure: bool,
    pub resources: Vec<PathBuf>,
    pub patches: Vec<PathBuf>,
    /// Every file that it names, those two included. Some may not exist.
    pub files: Vec<PathBuf>,
    bases: Vec<PathBuf>,
}

fn is_remote(entry: &str) -> bool {
    let is_link = entry.contains("://")
        || entry.contains("?ref=")
        || entry.starts_with("git@")
        || entry.starts_with("github.com");
    is_link && !entry.contains(char::is_whitespace)
}

fn paths_in<'a>(value: &'a Value, is_path: bool, found: &mut Vec<&'a str>) {
    match value {
        // A generator's file may be written as KEY=PATH.
        Value::String(text) if is_path && !text.contains('\n') => found.push(
            text.split_once('=')
                .filter(|it| !is_remote(it.0))
                .map_or(text, |it| it.1),
        ),
        Value::Array(items) => items.iter().for_each(|it| paths_in(it, is_path, found)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, it)| paths_in(it, PATH_KEYS.contains(&key.as_str()), found)),
        _ => {}
    }
}

impl Kustomization {
    /// `None` if the folder has none that can be read.
    fn read(folder: &Path) -> Option<Self> {
        let file = NAMES
            .iter()
            .map(|it| folder.join(it).clean())
            .find(|it| it.is_file())?;
        let (content, _) = parse_value(&Arc::new(read_text(&file).ok()?)).ok()?;
        // Flux has a resource of the same kind.
        if content["apiVersion"]
            .as_str()
            .is_some_and(|it| it.contains("fluxcd"))
        {
            return None;
        }
        let (mut own, mut fields) = (
            Self {
                file,
                ..Self::default()
            },
            content.as_object()?.clone(),
        );
        for key in ["helmCharts", "helmChartInflationGenerator"] {
            if fields.remove(key).is_some() {
                own.left_out.push(PassedOver::new(
                    own.file.display(),
                    Reason::Plugin,
                    &format!("its {key} are not fetched"),
                ));
            }
        }
        fields.retain(|key, value| match value {
            Value::Array(entries) => {
                entries.retain(|it| own.take(folder, key, it));
                true
            }
            _ => own.take(folder, key, value),
        });
        own.content = fields.into();
        Some(own)
    }

    /// Notes what one entry uses. False if it has to be left out.
    fn take(&mut self, folder: &Path, key: &str, entry: &Value) -> bool {
        let (is_resource, is_plugin) = (RESOURCE_KEYS.contains(&key), PLUGIN_KEYS.contains(&key));
        let (mut names, mut configurations) = (Vec::new(), Vec::new());
        if let Some(text) = entry.as_str().filter(|_| is_plugin) {
            let own = read_text(&folder.join(text))
                .ok()
                .and_then(|it| it.text)
                .unwrap_or(text.into());
            configurations.extend(
                own.split("\n---")
                    .filter_map(|it| parse_yaml(it).ok())
                    .filter(Value::is_object),
            );
        }
        let is_path = is_resource
            || is_plugin
            || key == "components"
            || PATH_KEYS.contains(&key)
            || PATCH_KEYS.contains(&key);
        paths_in(entry, is_path, &mut names);
        configurations
            .iter()
            .for_each(|it| paths_in(it, false, &mut names));
        let plugin = configurations.iter().find(|it| {
            it["apiVersion"] != "builtin" || it["kind"] == "HelmChartInflationGenerator"
        });
        let paths = names
            .iter()
            .filter(|it| !is_remote(it) && !it.starts_with('/'))
            .map(|it| folder.join(it).clean());
        let (bases, files): (Vec<_>, Vec<_>) = paths.partition(|it| it.is_dir());
        self.files.extend(files.iter().cloned());
        let left_out = match (names.iter().find(|it| is_remote(it)), plugin) {
            (Some(link), _) => PassedOver::new(
                link,
                Reason::Remote,
                &format!("{} names it, and it is not fetched", self.file.display()),
            ),
            (_, Some(plugin)) => PassedOver::new(
                files.first().unwrap_or(&self.file).display(),
                Reason::Plugin,
                plugin["kind"].as_str().unwrap_or_default(),
            ),
            _ => {
                self.bases.extend(bases);
                match is_resource {
                    true => self.resources.extend(files),
                    false => self
                        .patches
                        .extend(files.into_iter().filter(|_| PATCH_KEYS.contains(&key))),
                }
                return true;
            }
        };
        self.is_unsure |= !is_resource && key != "generators";
        self.left_out.push(left_out);
        false
    }
}

/// A kustomization that no other uses, followed by all that it does use.
pub(super) struct Root<'a>(pub Vec<&'a Kustomization>);

impl Root<'_> {
    pub fn folder(&self) -> &Path {
        self.0[0]
            .file
            .parent()
            .filter(|it| !it.as_os_str().is_empty())
            .unwrap_or(Path::new("."))
    }

    pub fn resources(&self) -> impl Iterator<Item = &PathBuf> {
        self.0
            .iter()
            .flat_map(|it| &it.resources)
            .filter(|it| it.is_file())
    }
}

#[derive(Default)]
pub(super) struct Kustomizations {
    /// By folder. Some may be outside the folder that is read.
    all: BTreeMap<PathBuf, Kustomization>,
    /// The folders, in the one that is read, with a file that is named like one.
    folders: BTreeSet<PathBuf>,
    used: BTreeSet<PathBuf>,
}

impl Kustomizations {
    pub fn among(files: &[PathBuf]) -> Self {
        let named = files
            .iter()
            .filter(|file| NAMES.iter().any(|it| file.ends_with(it)));
        let mut known = Self {
            folders: named.map(|it| it.join("..").clean()).collect(),
            ..Self::default()
        };
        let mut open = Vec::from_iter(known.folders.clone());
        while let Some(folder) = open.pop() {
            if !known.all.contains_key(&folder)
                && let Some(own) = Kustomization::read(&folder)
            {
                open.extend(own.bases.clone());
                known
                    .used
                    .extend(own.files.iter().chain([&own.file]).cloned());
                known.all.insert(folder, own);
            }
        }
        known
    }

    pub fn uses(&self, file: &Path) -> bool {
        self.used.contains(&file.clean())
    }

    pub fn is_beside(&self, file: &Path) -> bool {
        let folder = file.join("..").clean();
        self.folders.contains(&folder)
            || folder.ends_with("patches") && self.folders.contains(&folder.join("..").clean())
    }

    pub fn roots(&self) -> Vec<Root<'_>> {
        let bases = BTreeSet::from_iter(self.all.values().flat_map(|it| &it.bases));
        let (tops, others): (Vec<_>, Vec<_>) =
            self.folders.iter().partition(|it| !bases.contains(it));
        let (mut roots, mut reached) = (Vec::new(), BTreeSet::new());
        // Those that use each other in a circle are reached from no top.
        for top in tops.into_iter().chain(others) {
            if reached.contains(top) {
                continue;
            }
            let (mut members, mut seen, mut open) = (Vec::new(), BTreeSet::new(), vec![top]);
            while let Some(folder) = open.pop() {
                if let Some(own) = self.all.get(folder).filter(|_| seen.insert(folder)) {
                    members.push(own);
                    open.extend(&own.bases);
                }
            }
            reached.extend(seen);
            roots.extend((!members.is_empty()).then_some(Root(members)));
        }
        roots
    }
}
