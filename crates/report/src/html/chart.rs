//! Lays out one node's timeline: rows of one height, and places on the time axis in percent.

use std::collections::{BTreeMap, HashMap};

use winddown_core::wording::{count, some_of};

use super::shape::{Dependency, Node, Phase, Pod};
use crate::{page::seconds, replay::moment};

/// As `--row` in the style sheet.
const ROW_PIXELS: usize = 24;
/// Keeps the lines of providers that stop together apart.
const LINK_GAP_PIXELS: usize = 7;

pub struct Chart<'a> {
    pub node: &'a Node,
    pub summary: String,
    /// Short phrases about what goes wrong, each with its class.
    pub troubles: Vec<(&'static str, String)>,
    /// The phases on the axis that all nodes share.
    pub outline: Vec<Bar>,
    pub ticks: Vec<(String, String)>,
    pub rows: Vec<Row>,
    pub links: Vec<Link>,
    pub needs: Vec<Need<'a>>,
    pub spared: BTreeMap<&'a str, Vec<&'a str>>,
}

/// The title of a phase, or its pods of one family with the same fate.
#[derive(Default)]
pub struct Row {
    pub is_phase: bool,
    pub label: String,
    /// Every pod's name, for the filter and the tooltip.
    pub names: String,
    pub priority: String,
    pub asks: String,
    pub gets: String,
    pub cut: bool,
    pub note: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub class: &'static str,
    pub left: String,
    pub width: String,
}

/// A line at the moment when a provider is told to stop, from its row to those of its users.
pub struct Link {
    pub x: String,
    pub shift: usize,
    pub from: usize,
    pub users: Vec<(usize, bool)>,
    pub title: String,
}

/// The users that one provider serves, or fails, in the same way.
pub struct Need<'a> {
    pub provider: &'a str,
    pub role: &'a str,
    pub users: String,
    pub violation: Option<String>,
    pub evidence: &'a str,
}

/// The rows of each family, with the time that each covers.
type Places<'a> = HashMap<&'a str, Vec<(usize, (f64, f64))>>;

#[derive(Clone, Copy)]
struct Axis(f64);

impl<'a> Chart<'a> {
    pub fn new(node: &'a Node, longest_seconds: f64) -> Self {
        let axis = Axis(node.end_seconds().max(1.0));
        let (mut rows, mut places) = (Vec::new(), Places::new());
        for (index, phase) in node.phases.iter().enumerate() {
            // An eviction's phases are single pods, which need no title.
            let titled = !phase.title.is_empty() || phase.pods.len() > 1;
            rows.extend(titled.then(|| phase_row(index, phase, axis)));
            for pods in fold(phase) {
                places
                    .entry(&pods[0].family)
                    .or_default()
                    .push((rows.len(), pods[0].span(phase)));
                rows.push(pod_row(&pods, phase, axis));
            }
        }
        let links = link(&node.dependencies, &places, &mut rows, axis);
        let mut spared = BTreeMap::<_, Vec<_>>::new();
        node.spared
            .iter()
            .for_each(|it| spared.entry(&*it.reason).or_default().push(&*it.pod));
        let shared = Axis(longest_seconds.max(1.0));
        Self {
            node,
            summary: summary(node),
            troubles: troubles(node),
            outline: node
                .phases
                .iter()
                .map(|phase| shared.bar("phase", phase.span()))
                .collect(),
            ticks: axis.ticks(),
            rows,
            links,
            needs: needs(&node.dependencies),
            spared,
        }
    }
}

fn summary(node: &Node) -> String {
    let pods = node.phases.iter().map(|phase| phase.pods.len()).sum();
    let end = node
        .phases
        .iter()
        .map(|phase| phase.span().1)
        .fold(0.0, f64::max);
    let stops = if pods == 0 {
        "no pod is stopped".to_owned()
    } else {
        format!("{} in {}", count(pods, "pod"), moment(end))
    };
    let event = node
        .cause
        .iter()
        .chain(&node.start_time)
        .chain(&node.outcome)
        .cloned();
    Vec::from_iter(event.chain([stops])).join(", ")
}

fn troubles(node: &Node) -> Vec<(&'static str, String)> {
    let pods = || node.phases.iter().flat_map(|phase| &phase.pods);
    let violations = node
        .dependencies
        .iter()
        .filter(|it| it.violation.is_some())
        .map(|it| &it.provider);
    let counted = [
        (
            "error",
            std::collections::BTreeSet::from_iter(violations).len(),
            "provider",
            "too early",
        ),
        (
            "error",
            pods()
                .filter(|pod| pod.ending.as_deref() == Some("killed"))
                .count(),
            "pod",
            "killed",
        ),
        (
            "warning",
            pods().filter(|pod| pod.is_cut()).count(),
            "pod",
            "cut short",
        ),
    ];
    let counted = counted.into_iter().filter(|(_, number, ..)| *number > 0);
    let counted = counted
        .map(|(class, number, noun, fate)| (class, format!("{} {fate}", count(number, noun))));
    counted
        .chain(
            node.reason
                .as_ref()
                .map(|_| ("warning", "no graceful shutdown".to_owned())),
        )
        .collect()
}

fn fold(phase: &Phase) -> Vec<Vec<&Pod>> {
    let (mut folded, mut positions) = (Vec::<Vec<&Pod>>::new(), HashMap::new());
    for pod in &phase.pods {
        let (start, end) = pod.span(phase);
        let predicted = pod
            .predicted
            .map(|it| (it.start_seconds.to_bits(), it.grace_seconds));
        let times = (start.round() as i64, end.round() as i64, predicted);
        let fate = (
            &pod.family,
            pod.priority,
            pod.requested_grace_seconds,
            pod.grace_seconds,
            &pod.ending,
            times,
        );
        let position = *positions.entry(fate).or_insert(folded.len());
        folded.resize_with(folded.len().max(position + 1), Vec::new);
        folded[position].push(pod);
    }
    folded
}

fn phase_row(index: usize, phase: &Phase, axis: Axis) -> Row {
    let (start, end) = phase.span();
    let title = if phase.title.is_empty() {
        String::new()
    } else {
        format!("{}, ", phase.title)
    };
    let label = format!("{}. {title}{} to {}", index + 1, moment(start), moment(end));
    Row {
        is_phase: true,
        label,
        bars: vec![axis.bar("phase", (start, end))],
        ..Row::default()
    }
}

fn pod_row(pods: &[&Pod], phase: &Phase, axis: Axis) -> Row {
    let (pod, (start, end)) = (pods[0], pods[0].span(phase));
    let class = match pod.ending.as_deref() {
        Some("killed") => "killed",
        Some("unknown") => "unseen",
        _ if pod.is_cut() => "cut",
        _ => "whole",
    };
    let notes = [
        Some(format!("{} to {}", moment(start), moment(end))),
        pod.limited_by
            .as_ref()
            .map(|setting| format!("limited by {setting}")),
        pod.ending.as_ref().map(|ending| format!("end: {ending}")),
        pod.predicted.map(|it| {
            format!(
                "predicted {} from {}",
                seconds(it.grace_seconds),
                moment(it.start_seconds)
            )
        }),
    ];
    let doubt = if pod.priority_known == Some(false) {
        "?"
    } else {
        ""
    };
    Row {
        is_phase: false,
        label: if pods.len() == 1 {
            pod.pod.clone()
        } else {
            format!("{} ×{}", pod.family, pods.len())
        },
        names: Vec::from_iter(pods.iter().map(|pod| &*pod.pod)).join(" "),
        priority: pod
            .priority
            .map(|priority| format!("{priority}{doubt}"))
            .unwrap_or_default(),
        asks: pod.requested_grace_seconds.map(seconds).unwrap_or_default(),
        gets: pod.grace_seconds.map(seconds).unwrap_or_default(),
        cut: pod.is_cut(),
        note: Vec::from_iter(notes.into_iter().flatten()).join("; "),
        bars: pod
            .predicted
            .map(|it| axis.bar("predicted", it.span()))
            .into_iter()
            .chain([axis.bar(class, (start, end))])
            .collect(),
    }
}

/// Also marks on each user's row the time that it runs without its provider.
fn link(dependencies: &[Dependency], places: &Places, rows: &mut [Row], axis: Axis) -> Vec<Link> {
    let middle = |row: usize| row * ROW_PIXELS + ROW_PIXELS / 2;
    let (mut links, mut neighbours) = (
        BTreeMap::<usize, Link>::new(),
        HashMap::<String, usize>::new(),
    );
    let mut exposed = BTreeMap::<usize, (f64, f64)>::new();
    for dependency in dependencies {
        let (Some(provider), Some(users)) = (
            places.get(&*dependency.provider),
            places.get(&*dependency.user),
        ) else {
            continue;
        };
        let (row, (stop, _)) = provider[0];
        let link = links.entry(row).or_insert_with(|| {
            let x = axis.percent(stop);
            let shift = *neighbours
                .entry(x.clone())
                .and_modify(|shift| *shift += LINK_GAP_PIXELS)
                .or_default();
            let title = format!(
                "{} ({}) is told to stop at {}",
                dependency.provider,
                dependency.role,
                moment(stop)
            );
            Link {
                x,
                shift,
                from: middle(row),
                users: Vec::new(),
                title,
            }
        });
        for &(row, (_, end)) in users {
            link.users
                .push((middle(row), dependency.violation.is_some()));
            if dependency.violation.is_some() && stop < end {
                let span = exposed.entry(row).or_insert((end, end));
                span.0 = span.0.min(stop);
            }
        }
    }
    exposed
        .into_iter()
        .for_each(|(row, span)| rows[row].bars.push(axis.bar("exposed", span)));
    // Violations are drawn last, on top.
    links
        .values_mut()
        .for_each(|link| link.users.sort_by_key(|(_, violated)| *violated));
    links.into_values().collect()
}

fn needs(dependencies: &[Dependency]) -> Vec<Need<'_>> {
    let mut alike = BTreeMap::<_, Vec<&Dependency>>::new();
    dependencies.iter().for_each(|it| {
        alike
            .entry((it.violation.is_none(), &it.provider, &it.violation))
            .or_default()
            .push(it)
    });
    let mut needs = Vec::new();
    for group in alike.into_values() {
        let first = group[0];
        let longest = seconds(group.iter().filter_map(|it| it.seconds).max().unwrap_or(0));
        let violation = first.violation.as_deref().map(|kind| match kind {
            "before" => format!("stops first: up to {longest} without it"),
            "together" => format!("stops with them: up to {longest} without it"),
            _ => "stops with no time to spare".to_owned(),
        });
        let users = some_of(group.iter().map(|it| &it.user));
        needs.push(Need {
            provider: &first.provider,
            role: &first.role,
            users,
            violation,
            evidence: &first.evidence,
        });
    }
    needs
}

impl Axis {
    fn percent(self, seconds: f64) -> String {
        format!("{}%", (seconds / self.0 * 1000.0).round() / 10.0)
    }

    fn bar(self, class: &'static str, (start, end): (f64, f64)) -> Bar {
        Bar {
            class,
            left: self.percent(start),
            width: self.percent((end - start).max(0.0)),
        }
    }

    /// At round times, each as its place and its label.
    fn ticks(self) -> Vec<(String, String)> {
        const MOST: f64 = 8.0;
        const STEPS: [f64; 15] = [
            1., 2., 5., 10., 15., 30., 60., 120., 300., 600., 1800., 3600., 7200., 21600., 86400.,
        ];
        let step = STEPS
            .into_iter()
            .find(|step| self.0 / step <= MOST)
            .unwrap_or((self.0 / MOST).ceil());
        let times = (0..=MOST as u8)
            .map(|index| f64::from(index) * step)
            .filter(|at| *at <= self.0);
        times.map(|at| (self.percent(at), moment(at))).collect()
    }
}
