//! Charts, rendered with their default values.

use std::path::{Path, PathBuf};

use path_clean::PathClean;

use super::{
    FolderOptions,
    render::{self, Failure, Rendering},
    trace,
};
use crate::{Loader, part::Part};

const CHART: &str = "Chart.yaml";
/// Helm by itself knows only groups, and a chart may ask for a kind before it writes one.
const KINDS: &str = "policy/v1/PodDisruptionBudget,autoscaling/v2/HorizontalPodAutoscaler,scheduling.k8s.io/v1/PriorityClass";
const OWN: [&str; 7] = [
    CHART,
    "Chart.lock",
    "values.yaml",
    "values.schema.json",
    "templates",
    "charts",
    "crds",
];

/// The folders of the charts that are part of no other. Their files leave the list.
pub(super) fn take_charts(files: &mut Vec<PathBuf>) -> Vec<PathBuf> {
    let folders = files
        .iter()
        .filter(|it| it.ends_with(CHART))
        .filter_map(|it| it.parent());
    let all = std::collections::BTreeSet::from_iter(folders.map(Path::to_owned));
    let is_inside = |path: &Path| {
        path.ancestors().any(|it| {
            OWN.iter().any(|own| it.ends_with(own))
                && it.parent().is_some_and(|it| all.contains(it))
        })
    };
    files.retain(|it| !is_inside(it));
    all.iter().filter(|it| !is_inside(it)).cloned().collect()
}

pub(super) fn render(parent: &Loader, folder: &Path, options: &FolderOptions) -> Rendering {
    let folder = folder.clean();
    let attempt = || {
        if options.no_render {
            return Err(Failure::by_request());
        }
        // Helm would take some relative paths for a chart in a repository.
        let text = render::run(
            "helm",
            &[
                "template",
                "release",
                "--skip-tests",
                "--api-versions",
                KINDS,
            ],
            std::path::absolute(&folder)?,
        )?;
        let mut found = render::read(parent, &folder, text)?;
        let traces = trace::of_chart(&mut found, &folder);
        Ok(Part {
            path: folder.clone(),
            found,
            stands_alone: true,
            is_unsure: false,
            traces,
        })
    };
    match attempt() {
        Ok(part) => (Some(part), Vec::new()),
        Err(failure) => (
            None,
            vec![failure.about(&folder.join(CHART).clean(), "helm")],
        ),
    }
}
