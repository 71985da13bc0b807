//! Which layers of kubelet settings make up one configuration.

use std::{collections::BTreeSet, path::Path};

use winddown_core::model::{Assumption, Distribution, kubelet::LayerKind};

use super::FoundLayer;
use crate::paths::parting_point;

/// The layers of one whole configuration, lowest precedence first.
pub type Stack<'a> = Vec<&'a FoundLayer>;

fn file_of(found: &FoundLayer) -> &Path {
    Path::new(&found.layer.origin.source.name)
}

/// Each main file, profile or `/configz` with the drop-ins and flags over it, least preferred
/// first.
pub fn stacks<'a>(layers: &[&'a FoundLayer], assumptions: &mut Vec<Assumption>) -> Vec<Stack<'a>> {
    let sites = sites(layers);
    if sites.is_empty() {
        return of_one_site(layers, assumptions);
    }
    let of_site = |site: &&Path| {
        let belongs = |it: &&FoundLayer| {
            file_of(it).starts_with(site) || !sites.iter().any(|site| file_of(it).starts_with(site))
        };
        of_one_site(
            &Vec::from_iter(layers.iter().copied().filter(belongs)),
            assumptions,
        )
    };
    sites.iter().flat_map(of_site).collect()
}

/// The folders whose flags or drop-ins are meant for different nodes, as `prod/config.yaml` and
/// `staging/config.yaml` are.
fn sites<'a>(layers: &[&'a FoundLayer]) -> BTreeSet<&'a Path> {
    let overlays = layers
        .iter()
        .filter(|it| it.is_overlay() && it.copy_path.is_none());
    let files = BTreeSet::from_iter(overlays.map(|it| (file_of(it).file_name(), file_of(it))));
    let fork = |own: &'a Path, rival: &Path| {
        let fork = parting_point(own, rival)?;
        // The kubelet reads all folders below its folder of drop-ins.
        let is_among_drop_ins = fork
            .ancestors()
            .any(|it| it.extension().is_some_and(|it| it == "d"));
        (fork != own && !is_among_drop_ins).then_some(fork)
    };
    let files = Vec::from_iter(files);
    let rivals = files.windows(2).filter(|it| it[0].0 == it[1].0);
    let forks = rivals.filter_map(|it| Some([fork(it[0].1, it[1].1)?, fork(it[1].1, it[0].1)?]));
    forks.flatten().collect()
}

/// Talos merges all of the patches into each whole machine configuration.
fn of_talos<'a>(layers: &[&'a FoundLayer]) -> Vec<Stack<'a>> {
    let wholes = layers.iter().filter(|it| it.is_whole_machine);
    let wholes = BTreeSet::from_iter(wholes.map(|it| file_of(it)));
    if wholes.is_empty() {
        return Vec::from_iter((!layers.is_empty()).then(|| layers.to_vec()));
    }
    let stack = |own: &&Path| {
        let mut stack = layers.to_vec();
        stack.retain(|it| file_of(it) == *own || !wholes.contains(file_of(it)));
        stack.sort_by_key(|it| (it.layer.kind, file_of(it) != *own));
        stack
    };
    wholes.iter().map(stack).collect()
}

fn of_one_site<'a>(layers: &[&'a FoundLayer], assumptions: &mut Vec<Assumption>) -> Vec<Stack<'a>> {
    let (talos, others): (Stack, Stack) = layers
        .iter()
        .partition(|found| found.distribution == Distribution::Talos);
    let (overlays, mains): (Stack, Stack) =
        others.into_iter().partition(|found| found.is_overlay());
    let (defaults, mut mains): (Stack, Stack) = mains
        .into_iter()
        .partition(|it| it.layer.kind == LayerKind::DistributionDefaults);
    mains.sort_by_key(|found| {
        (
            found.layer.kind == LayerKind::Configz,
            found.layer.kind == LayerKind::File,
            found.label.is_empty(),
        )
    });
    let is_kops = |it: &FoundLayer| it.distribution == Distribution::Kops;
    let kops_cluster = mains
        .iter()
        .copied()
        .rfind(|it| is_kops(it) && it.label.is_empty());
    let stack = |main: &[&'a FoundLayer]| match main {
        [only] if only.layer.kind == LayerKind::Configz => main.to_vec(),
        [group] if is_kops(group) && group.is_partial => [kops_cluster.as_slice(), main].concat(),
        _ => [&defaults[..], main, &overlays].concat(),
    };
    let mut stacks = of_talos(&talos);
    stacks.extend(mains.chunks(1).map(stack));
    if stacks.is_empty() && !(overlays.is_empty() && defaults.is_empty()) {
        if defaults.is_empty() && !overlays.iter().any(|found| found.lacks_config_file) {
            assumptions.push(Assumption::Other(
                "The kubelet's main configuration file is not in the input; it is taken as empty."
                    .into(),
            ));
        }
        stacks.push(stack(&[]));
    }
    stacks
}
