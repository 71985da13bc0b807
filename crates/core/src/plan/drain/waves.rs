//! Which nodes of a roll go together, and where their pods are steered.

use std::{cell::OnceCell, collections::VecDeque};

use rustc_hash::FxHashMap;

use super::{
    answer::{Roll, Wave},
    motion::is_replaced,
    new_nodes::is_pinned,
    replacements::Placement,
    request::RollRequest,
    simulation::Simulation,
};
use crate::{
    model::{Node, Pod, ZONE_LABEL},
    roll::{RollMark, RollStage},
};

/// For each place in a wave, this many nodes are looked at.
const CANDIDATES: usize = 4;
/// Half of any number of replicas, rounded down, on each of this many nodes is all of them.
const ENOUGH_HOSTS: usize = 3;

/// A node, with its position in the snapshot.
type Turn<'a> = (&'a Node, usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Budget(usize),
    Family(usize),
}

/// For each group, how many of its pods would move, and whether one can only come back to its node.
type Load = FxHashMap<Group, (usize, bool)>;

impl RollRequest {
    /// A resumed roll neither drains such a node again nor repeats its command.
    pub(super) fn has_run_for(self, node: &Node) -> bool {
        RollMark::of(node).is_some_and(|it| it.stage > RollStage::Running)
    }

    pub(super) fn seconds_left_for(self, node: &Node) -> i64 {
        self.exec_seconds * i64::from(!self.has_run_for(node))
    }
}

fn is_begun(turn: &Turn) -> bool {
    RollMark::of(turn.0).is_some_and(|it| it.stage.is_under_way())
}

impl<'a> Simulation<'a> {
    /// Takes the next wave out of `waiting`, and cordons it.
    pub fn begin_wave(
        &mut self,
        roll: RollRequest,
        waiting: &mut VecDeque<Turn<'a>>,
    ) -> Vec<Turn<'a>> {
        let Some(&first) = waiting.front() else {
            return Vec::new();
        };
        let most = self.request.options.concurrency.max(1);
        let is_alone =
            most == 1 || first.0.is_control_plane() || !roll.is_proven && self.waves.is_empty();
        let mut wave = match is_begun(&first) {
            true => waiting
                .iter()
                .copied()
                .take_while(is_begun)
                .take(most)
                .collect(),
            false if is_alone => vec![first],
            false => self.companions(waiting, most),
        };
        wave.iter().for_each(|it| self.replacements.cordon(it.1));
        while wave.len() > 1 && !is_begun(&first) && !self.has_room_without(&wave) {
            let (node, position) = wave.pop().expect("it has several");
            if !node.unschedulable {
                self.replacements.uncordon(position);
            }
        }
        waiting.retain(|turn| wave.iter().all(|it| it.1 != turn.1));
        let open = self
            .count_nodes_to_leave_open(&wave, waiting)
            .min(waiting.len());
        let shunned = waiting.iter().take(waiting.len() - open);
        self.replacements.cluster.shun(shunned.map(|it| it.1));
        let name = |turn: &Turn| turn.0.meta.name.clone();
        self.waves.push(Wave {
            nodes: wave.iter().map(name).collect(),
            start_seconds: self.now / 1000,
            duration_seconds: 0,
            open_nodes: waiting.iter().rev().take(open).map(name).collect(),
        });
        wave
    }

    /// The first node, and others of its zone. Those that wait for no budget are preferred, and the
    /// rest are taken only to save a wave.
    fn companions(&self, waiting: &VecDeque<Turn<'a>>, most: usize) -> Vec<Turn<'a>> {
        let zone = |turn: &Turn<'a>| turn.0.meta.labels.value(ZONE_LABEL);
        let alike = waiting
            .iter()
            .filter(|it| zone(it) == zone(&waiting[0]) && !it.0.is_control_plane());
        let least = (alike.clone().count() - 1) % most + 1;
        let looked_at = alike.take(most.saturating_mul(CANDIDATES));
        let mut candidates = Vec::from_iter(looked_at.skip(1).map(|it| (*it, OnceCell::new())));
        let (mut wave, mut total) = (vec![waiting[0]], self.load_of(waiting[0].1));
        for (size, may_wait) in [(most, false), (least, true)] {
            candidates.retain(|(turn, load)| {
                if wave.len() >= size {
                    return true;
                }
                let load = load.get_or_init(|| self.load_of(turn.1));
                let is_bearable = |(group, own): (&Group, &(usize, bool))| {
                    let together = total.get(group).map(|it| (it.0 + own.0, it.1 || own.1));
                    together.is_none_or(|(pods, is_tied)| {
                        pods <= self.most_at_once(*group, may_wait && !is_tied)
                    })
                };
                let joins = load.iter().all(is_bearable);
                for (group, own) in load.iter().filter(|_| joins) {
                    let sum = total.entry(*group).or_default();
                    *sum = (sum.0 + own.0, sum.1 || own.1);
                }
                wave.extend(joins.then_some(*turn));
                !joins
            });
        }
        wave
    }

    fn most_at_once(&self, group: Group, may_wait: bool) -> usize {
        let (pods, at_once) = match group {
            Group::Budget(at) => (
                self.pdbs.all[at].pods.len(),
                self.pdbs.all[at].slack.max(0) as usize,
            ),
            // As a rolling update would by default.
            Group::Family(at) => {
                let pods = self.setting.families.all[at].pods.len();
                (pods, pods / 4)
            }
        };
        if may_wait {
            at_once.max(pods / 2)
        } else {
            at_once
        }
    }

    fn moving_pods(&self, position: usize) -> Vec<&'a Pod> {
        let mut pods = self.pods_now_on(position);
        pods.retain(|it| is_replaced(it) && !it.is_terminating() && !it.is_static());
        pods
    }

    fn is_tied(&self, pod: &Pod, budgets: &[usize]) -> bool {
        let is_returned = |&at: &usize| self.pdbs.all[at].returned_by.is_some();
        is_pinned(pod, self.snapshot) || budgets.iter().any(is_returned)
    }

    fn load_of(&self, position: usize) -> Load {
        let mut load = Load::default();
        for pod in self.moving_pods(position) {
            let family = self
                .setting
                .families
                .position_of(pod)
                .filter(|_| pod.is_meant_to_serve());
            let budgets = self.pdbs.of(pod);
            let is_tied = !budgets.is_empty() && self.is_tied(pod, &budgets);
            let budgets = budgets.into_iter().map(Group::Budget);
            for group in budgets.chain(family.map(Group::Family)) {
                let sum = load.entry(group).or_default();
                *sum = (
                    sum.0 + 1,
                    sum.1 || is_tied && matches!(group, Group::Budget(_)),
                );
            }
        }
        load
    }

    fn has_room_without(&mut self, wave: &[Turn]) -> bool {
        let of_node = |&(_, at): &Turn| self.moving_pods(at).into_iter().map(move |pod| (pod, at));
        let pods: Vec<_> = wave
            .iter()
            .flat_map(of_node)
            .filter(|it| !self.is_tied(it.0, &self.pdbs.of(it.0)))
            .collect();
        self.replacements.has_room_for_all(&pods)
    }

    /// Nodes that are still waiting are shunned, so that no pod moves twice. The last of them are left
    /// open if more than half of a workload would otherwise end up on one node.
    fn count_nodes_to_leave_open(&mut self, wave: &[Turn], waiting: &VecDeque<Turn>) -> usize {
        self.replacements
            .cluster
            .shun(waiting.iter().map(|it| it.1));
        let (families, cluster) = (self.setting.families, &self.replacements.cluster);
        let moving = wave.iter().flat_map(|it| self.moving_pods(it.1));
        let models: FxHashMap<usize, &Pod> = moving
            .filter_map(|it| Some((families.position_of(it)?, it)))
            .collect();
        let lacking = |(family, model): (usize, &'a Pod)| {
            let pods = &families.all[family].pods;
            let hosts =
                (pods.len() > 1).then(|| cluster.incoming(model).count_open_nodes(ENOUGH_HOSTS));
            // With none, all other nodes are shunned alike.
            let hosts = hosts.filter(|it| (1..ENOUGH_HOSTS).contains(it))?;
            let is_shunned = |pod| matches!(self.replacements.placement_of(pod), Placement::Node(at) if cluster.is_shunned(at));
            let gathered = pods.iter().filter(|it| !is_shunned(it)).count();
            gathered.div_ceil(pods.len() / 2).checked_sub(hosts)
        };
        models.into_iter().filter_map(lacking).max().unwrap_or(0)
    }

    /// A node that was cordoned before the roll stays so.
    pub fn end_turn(&mut self, position: usize) {
        let node = &self.snapshot.nodes[position];
        let mark = RollMark::of(node).filter(|it| it.stage.is_under_way());
        if !mark.map_or(node.unschedulable, |it| it.was_cordoned) {
            self.uncordon(position);
        }
    }

    pub fn planned_roll(&mut self) -> Option<Roll> {
        self.request.roll?;
        let (mut waves, mut end) = (std::mem::take(&mut self.waves), self.now / 1000);
        for wave in waves.iter_mut().rev() {
            wave.duration_seconds =
                std::mem::replace(&mut end, wave.start_seconds) - wave.start_seconds;
        }
        let pods = self.nodes.iter().flat_map(|it| &it.pods);
        Some(Roll {
            waves,
            pod_stops: pods.filter(|it| it.stop.is_some()).count(),
        })
    }
}
