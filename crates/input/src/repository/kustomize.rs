//! Has Kustomize render an overlay.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use path_clean::PathClean;
use serde_json::{Value, json};

use super::{
    FolderOptions,
    kustomization::Root,
    plain,
    render::{self, Failure, Rendering},
    trace::{self, Documents},
};
use crate::{Loader, PassedOver, Reason, parse_yaml, part::Part, read_text};

/// Flux and Argo CD let a kustomization name files outside its folder.
const ANY_FILE: &str = "--load-restrictor=LoadRestrictionsNone";

pub(super) fn render(
    parent: &Loader,
    root: &Root,
    options: &FolderOptions,
    documents: &Documents,
) -> Rendering {
    let mut passed_over = Vec::from_iter(root.0.iter().flat_map(|it| it.left_out.clone()));
    let is_unsure = root.0.iter().any(|it| it.is_unsure);
    let part = Part {
        path: root.folder().into(),
        stands_alone: true,
        is_unsure,
        ..Part::default()
    };
    // A component is only whole inside whatever uses it, which may be one of Flux's resources.
    if root.0[0].content["kind"] == "Component" {
        return (None, passed_over);
    } else if !root.resources().any(|it| plain::may_matter(it)) {
        return (Some(part), passed_over);
    }
    let rendered = if options.no_render {
        Err(Failure::by_request())
    } else {
        // A patch for something that was left out is no reason to give up.
        build(root, false).or_else(|failure| {
            if passed_over.is_empty() {
                Err(failure)
            } else {
                build(root, true)
            }
        })
    };
    match rendered.and_then(|text| render::read(parent, root.folder(), text)) {
        Ok(mut found) => {
            let traces = trace::of_overlay(&mut found, root, documents);
            (
                Some(Part {
                    found,
                    traces,
                    ..part
                }),
                passed_over,
            )
        }
        Err(failure) => {
            passed_over.push(failure.about(&root.0[0].file, "kustomize or kubectl"));
            let patches = root.0.iter().flat_map(|it| &it.patches);
            passed_over.extend(patches.map(|it| {
                PassedOver::new(it.display(), Reason::Patch, "its overlay was not rendered")
            }));
            (None, passed_over)
        }
    }
}

/// Builds a copy, in which the kustomizations name nothing remote and ask for each object's origin.
fn build(root: &Root, patches_are_optional: bool) -> Result<String, Failure> {
    let scratch = tempfile::tempdir()?;
    let in_copy = |path: &Path| -> io::Result<PathBuf> {
        let copy = scratch.path().join(
            std::path::absolute(path)?
                .clean()
                .strip_prefix("/")
                .map_err(io::Error::other)?,
        );
        copy.parent().map(fs::create_dir_all).transpose()?;
        Ok(copy)
    };
    for own in &root.0 {
        let mut content = own.content.clone();
        if patches_are_optional {
            give_patches_targets(&mut content, &own.file);
        }
        content["buildMetadata"] = json!(["originAnnotations"]);
        fs::write(in_copy(&own.file)?, content.to_string())?;
    }
    for own in &root.0 {
        for file in &own.files {
            let copy = in_copy(file)?;
            if file.is_file() && !copy.exists() {
                fs::copy(file, copy)?;
            } else if !copy.exists() && !own.resources.contains(file) && !own.patches.contains(file)
            {
                // The secrets that a generator reads are seldom committed.
                fs::write(copy, "")?;
            }
        }
    }
    let folder = in_copy(root.folder())?;
    let built = match render::run("kustomize", &["build", ANY_FILE], &folder) {
        Err(Failure::NoProgram) => render::run("kubectl", &["kustomize", ANY_FILE], &folder),
        built => built,
    };
    built.map_err(|failure| match failure {
        Failure::Refused(why) => {
            Failure::Refused(why.replace(&*scratch.path().to_string_lossy(), ""))
        }
        other => other,
    })
}

/// A patch that names its object must find it, while one with a target may match nothing.
fn give_patches_targets(content: &mut Value, file: &Path) {
    let mut take = |key| content[key].take().as_array().cloned().unwrap_or_default();
    let mut patches = Vec::new();
    for entry in [take("patchesStrategicMerge"), take("patches")].concat() {
        let written = entry
            .as_str()
            .or(entry["path"].as_str())
            .or(entry["patch"].as_str());
        let Some(written) = written.filter(|_| entry["target"].is_null()) else {
            patches.push(entry);
            continue;
        };
        let text = read_text(&file.with_file_name(written))
            .ok()
            .and_then(|it| it.text)
            .unwrap_or(written.into());
        for patch in text
            .split("\n---")
            .filter_map(|it| parse_yaml(it).ok())
            .filter(Value::is_object)
        {
            let name = regex::escape(patch["metadata"]["name"].as_str().unwrap_or_default());
            let target = json!({"kind": patch["kind"], "name": name, "namespace": patch["metadata"]["namespace"]});
            patches.push(json!({"patch": patch.to_string(), "target": target}));
        }
    }
    content["patches"] = patches.into();
}
