//! What a drain costs: services and workloads that lose their last Ready pod, and Jobs their work.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::families::Families;
use crate::{
    model::{Millis, Pod, PodPhase, Selector, SelectorIndex, Snapshot, Text},
    surge::Obstacle,
};

#[derive(Clone, Debug, Serialize)]
pub struct Outage {
    pub service: Text,
    /// A replacement becomes Ready later.
    pub recovers: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorkloadOutage {
    /// Such as `Deployment/shop/web`, or `Pod/shop/debug` for a pod with no controller.
    pub workload: String,
    pub recovers: bool,
    /// The longest time without a Ready pod, if it recovers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<i64>,
    /// With `--outages`, why no second pod can be started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The Ready pods of one service or workload.
#[derive(Clone, Default)]
struct Tally {
    ready: i32,
    dark_since: Millis,
    /// `None` if it never was without one.
    longest: Option<Millis>,
}

impl Tally {
    fn count(&mut self, change: i32, now: Millis) {
        self.ready += change;
        match (self.ready, change) {
            (0, _) => (self.dark_since, self.longest) = (now, self.longest.or(Some(0))),
            (1, 1) => self.longest = self.longest.map(|it| it.max(now - self.dark_since)),
            _ => {}
        }
    }
}

pub(super) struct Outages<'a> {
    snapshot: &'a Snapshot,
    families: &'a Families<'a>,
    index: SelectorIndex<'a>,
    /// For each namespace and label set, the services that select it.
    selecting: FxHashMap<(&'a str, usize), Vec<usize>>,
    services: Vec<Tally>,
    workloads: Vec<Tally>,
    ownerless: Vec<&'a Pod>,
    lost_jobs: BTreeSet<String>,
    /// The addresses of pods whose work goes on elsewhere while they are replaced.
    excused: FxHashSet<usize>,
    /// By the name of the workload.
    obstacles: BTreeMap<String, Obstacle>,
    pub crowded_out: BTreeSet<(Text, Text)>,
}

pub(super) fn service_selectors(snapshot: &Snapshot) -> Vec<Selector> {
    let services = snapshot.services.iter();
    services
        .map(|it| Selector::from(&it.spec.selector))
        .collect()
}

impl<'a> Outages<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        families: &'a Families<'a>,
        selectors: &'a [Selector],
    ) -> Self {
        let named = snapshot.services.iter().zip(selectors);
        let named = named.map(|(it, selector)| {
            (
                &*it.meta.namespace,
                Some(selector).filter(|it| !it.is_empty()),
            )
        });
        let workloads = families.all.iter().map(|family| Tally {
            ready: family.pods.iter().filter(|it| it.is_serving()).count() as i32,
            ..Tally::default()
        });
        let (selecting, ownerless, lost_jobs, excused, obstacles, crowded_out) = Default::default();
        let mut outages = Self {
            snapshot,
            families,
            index: SelectorIndex::new(named),
            selecting,
            services: vec![Tally::default(); selectors.len()],
            workloads: workloads.collect(),
            ownerless,
            lost_jobs,
            excused,
            obstacles,
            crowded_out,
        };
        for pod in snapshot.pods.iter().filter(|it| it.is_serving()) {
            outages.count_services(pod, 1, 0);
        }
        outages
    }

    pub fn ready_pods(&self, family: usize) -> i32 {
        self.workloads[family].ready
    }

    pub fn note_obstacle(&mut self, pod: &Pod, node: &Text, obstacle: Obstacle) {
        if matches!(obstacle, Obstacle::NoRoom(_)) {
            self.crowded_out.insert((node.clone(), pod.family()));
        }
        self.obstacles
            .entry(pod.manager_name(self.snapshot))
            .or_insert(obstacle);
    }

    pub fn obstacle_of(&self, pod: &Pod) -> Option<&Obstacle> {
        self.obstacles.get(&pod.manager_name(self.snapshot))
    }

    pub fn excuse(&mut self, pod: &Pod) {
        self.excused.insert(std::ptr::from_ref(pod).addr());
    }

    /// A pod like this one becomes Ready (1) or stops being so (-1).
    pub fn count(&mut self, pod: &'a Pod, change: i32, now: Millis) {
        let address = std::ptr::from_ref(pod).addr();
        if change > 0 && self.excused.remove(&address) || self.excused.contains(&address) {
            return;
        }
        self.count_services(pod, change, now);
        match self.families.position_of(pod) {
            _ if !pod.is_meant_to_serve() => {}
            Some(family) => self.workloads[family].count(change, now),
            None => self.ownerless.extend((change < 0).then_some(pod)),
        }
    }

    fn count_services(&mut self, pod: &'a Pod, change: i32, now: Millis) {
        if !self.services.is_empty() {
            let key = (pod.meta.namespace.as_str(), pod.meta.labels.identity());
            let find = || self.index.matching(key.0, &pod.meta.labels);
            for &at in self.selecting.entry(key).or_insert_with(find).iter() {
                self.services[at].count(change, now);
            }
        }
    }

    /// The drain stops this pod.
    pub fn note_stop(&mut self, pod: &Pod) {
        if pod.runs_to_completion()
            && pod.status.phase == PodPhase::Running
            && !pod.is_terminating()
        {
            self.lost_jobs.insert(pod.manager_name(self.snapshot));
        }
    }

    pub fn of_services(&self) -> Vec<Outage> {
        let all = self.snapshot.services.iter().zip(&self.services);
        let dark = all.filter(|(_, tally)| tally.longest.is_some());
        let outage = |(service, tally): (&crate::model::Service, &Tally)| Outage {
            service: service.meta.key(),
            recovers: tally.ready > 0,
        };
        dark.map(outage).collect()
    }

    pub fn of_workloads(&self) -> Vec<WorkloadOutage> {
        let all = self.families.all.iter().zip(&self.workloads);
        let dark = all.filter_map(|(family, tally)| {
            let seconds = tally.longest? / 1000;
            Some((family.pods[0], Some(seconds).filter(|_| tally.ready > 0)))
        });
        let dark = dark.chain(self.ownerless.iter().map(|pod| (*pod, None)));
        let by_name: BTreeMap<_, _> = dark
            .map(|(pod, seconds)| (pod.manager_name(self.snapshot), seconds))
            .collect();
        let outage = |(workload, seconds): (String, Option<i64>)| WorkloadOutage {
            reason: self.obstacles.get(&workload).map(Obstacle::to_string),
            workload,
            recovers: seconds.is_some(),
            seconds,
        };
        by_name.into_iter().map(outage).collect()
    }

    pub fn lost_jobs(&self) -> Vec<String> {
        self.lost_jobs.iter().cloned().collect()
    }
}
