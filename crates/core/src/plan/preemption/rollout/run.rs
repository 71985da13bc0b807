//! One course that a rollout can take.
//!
//! Without luck, the workload's own pods go first, victims keep their room until those are placed, and
//! an old pod is gone before the next is made. With luck, each kind of step has a speed of its own.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
    ptr,
    sync::Arc,
};

use fastrand::Rng;
use rustc_hash::FxHashSet;

use super::{
    super::{Budgets, Policy},
    SMALL_CLUSTER,
    chooser::{Chooser, Room},
    controller::{Progress, Task},
};
use crate::{
    model::{Pod, Snapshot, Text},
    scheduling::{Cluster, Resident},
};

#[derive(Default)]
pub(super) struct Outcome<'a> {
    pub scheduled: usize,
    pub retired: usize,
    /// One entry for each preemption.
    pub victims: Vec<&'a Pod>,
    /// Victims with no running replacement.
    pub lost: Vec<&'a Pod>,
    pub broken: BTreeSet<Text>,
}

#[derive(Clone)]
struct Waiting<'a> {
    pod: &'a Pod,
    pinned_to: Option<usize>,
    is_own: bool,
    /// The budgets that gain once it is Ready.
    owes: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Make,
    ScheduleOwn,
    StopOld,
    Exit,
    Replace,
    ScheduleOther,
    UpdateBudgets,
    BecomeReady,
    Retry,
}

const STEPS: [Step; 9] = [
    Step::Make,
    Step::ScheduleOwn,
    Step::StopOld,
    Step::Exit,
    Step::Replace,
    Step::ScheduleOther,
    Step::UpdateBudgets,
    Step::BecomeReady,
    Step::Retry,
];

pub(super) struct Run<'a> {
    task: &'a Task<'a>,
    cluster: Cluster<'a>,
    chooser: Chooser<'a>,
    /// As whoever chooses the victims sees them, and as they are.
    seen: Budgets<'a>,
    real: Budgets<'a>,
    /// The losses that `seen` has yet to learn of.
    unseen: Vec<usize>,
    luck: Option<Rng>,
    /// For each of [`STEPS`].
    speeds: [f64; 9],
    progress: Progress,
    old: VecDeque<&'a Pod>,
    own_queue: VecDeque<Waiting<'a>>,
    /// Replacements that their controllers have yet to make.
    unmade: VecDeque<Waiting<'a>>,
    other_queue: BTreeMap<Reverse<i32>, VecDeque<Waiting<'a>>>,
    /// Tried in vain. They are tried again when there is new room or allowance.
    parked: Vec<Waiting<'a>>,
    hopeless: FxHashSet<(usize, usize, Option<usize>)>,
    has_news: bool,
    starting: VecDeque<(Waiting<'a>, usize)>,
    /// Each with its node, and whether it is an old pod of the workload.
    stopping: Vec<(&'a Pod, usize, bool)>,
    /// For each node, its victims that have yet to exit. Pods placed there are only nominated.
    awaited: Vec<usize>,
    lowest_priority: i32,
    outcome: Outcome<'a>,
}

impl<'a> Run<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        task: &'a Task<'a>,
        policy: Policy,
        seed: Option<u64>,
    ) -> Self {
        let (cluster, mut luck, mut old) = (
            Cluster::new(snapshot),
            seed.map(Rng::with_seed),
            task.old.clone(),
        );
        luck.iter_mut()
            .filter(|_| task.is_order_open)
            .for_each(|it| it.shuffle(&mut old));
        let residents = || {
            (0..snapshot.nodes.len())
                .flat_map(|node| cluster.residents(node).iter().map(move |it| (it, node)))
        };
        let stopping = Vec::from_iter(
            residents()
                .filter(|it| it.0.terminating)
                .map(|(it, node)| (it.pod, node, false)),
        );
        let mut awaited = vec![0; snapshot.nodes.len()];
        stopping.iter().for_each(|it| awaited[it.1] += 1);
        Self {
            lowest_priority: residents()
                .map(|it| it.0.priority)
                .min()
                .unwrap_or(i32::MAX)
                .min(task.shapes[0].priority()),
            chooser: Chooser::new(&task.shapes[0]),
            seen: Budgets::under(policy, snapshot),
            real: Budgets::under(Policy::KeepBudgets, snapshot),
            speeds: STEPS.map(|_| luck.as_mut().map_or(1.0, |it| 1000f64.powf(it.f64()))),
            progress: Progress {
                old_running: old.len(),
                ..Progress::default()
            },
            old: old.into(),
            unseen: Vec::new(),
            own_queue: VecDeque::new(),
            unmade: VecDeque::new(),
            other_queue: BTreeMap::new(),
            parked: Vec::new(),
            hopeless: FxHashSet::default(),
            has_news: false,
            starting: VecDeque::new(),
            outcome: Outcome::default(),
            task,
            cluster,
            luck,
            stopping,
            awaited,
        }
    }

    pub fn finish(mut self) -> Outcome<'a> {
        while let Some(step) = self.next_step() {
            self.take(step);
        }
        self.outcome.scheduled = self.progress.ready;
        self.outcome
            .lost
            .extend(self.parked.iter().filter(|it| !it.is_own).map(|it| it.pod));
        self.outcome
    }

    fn is_possible(&self, step: Step) -> bool {
        match step {
            Step::Make => self.task.may_make(&self.progress),
            Step::ScheduleOwn => !self.own_queue.is_empty(),
            Step::StopOld => self.task.may_stop_old(&self.progress),
            Step::Exit => !self.stopping.is_empty(),
            Step::Replace => !self.unmade.is_empty(),
            Step::ScheduleOther => !self.other_queue.is_empty(),
            Step::UpdateBudgets => !self.unseen.is_empty(),
            Step::BecomeReady => self.starting.iter().any(|it| self.awaited[it.1] == 0),
            Step::Retry => self.has_news && !self.parked.is_empty(),
        }
    }

    fn next_step(&mut self) -> Option<Step> {
        let mut possible = Vec::from_iter(STEPS.into_iter().filter(|it| self.is_possible(*it)));
        // Each retry searches every node.
        if self.awaited.len() > SMALL_CLUSTER && possible.len() > 1 {
            possible.retain(|it| *it != Step::Retry);
        }
        let Some(luck) = &mut self.luck else {
            return possible.first().copied();
        };
        let mut lot = luck.f64()
            * possible
                .iter()
                .map(|it| self.speeds[*it as usize])
                .sum::<f64>();
        let is_drawn = |it: &&Step| {
            lot -= self.speeds[**it as usize];
            lot <= 0.0
        };
        possible.iter().find(is_drawn).or(possible.last()).copied()
    }

    fn take(&mut self, step: Step) -> Option<()> {
        match step {
            Step::Make => {
                let slot = &self.task.slots[self.progress.made];
                self.progress.made += 1;
                self.enqueue(Waiting {
                    pod: &self.task.shapes[slot.shape],
                    pinned_to: slot.pinned_to,
                    is_own: true,
                    owes: Vec::new(),
                });
            }
            Step::ScheduleOwn => self.own_queue.pop_front().map(|it| self.schedule(it))?,
            Step::StopOld => self.stop_old()?,
            Step::Exit => {
                let last = self.stopping.len() - 1;
                let at = self.luck.as_mut().map_or(last, |it| it.usize(..=last));
                self.exit(at);
            }
            Step::Replace => self.unmade.pop_front().map(|it| self.enqueue(it))?,
            Step::ScheduleOther => {
                let mut most_important = self.other_queue.first_entry()?;
                let waiting = most_important.get_mut().pop_front()?;
                if most_important.get().is_empty() {
                    most_important.remove();
                }
                self.schedule(waiting);
            }
            Step::UpdateBudgets => self.update_budgets(),
            Step::BecomeReady => {
                let at = self
                    .starting
                    .iter()
                    .position(|it| self.awaited[it.1] == 0)?;
                let (waiting, _) = self.starting.remove(at)?;
                self.progress.ready += usize::from(waiting.is_own);
                for budget in waiting.owes {
                    self.real.change_allowance(budget, 1);
                    self.seen.change_allowance(budget, 1);
                    self.note_news();
                }
            }
            Step::Retry => {
                self.has_news = false;
                self.hopeless.clear();
                std::mem::take(&mut self.parked)
                    .into_iter()
                    .for_each(|it| self.enqueue(it));
            }
        }
        Some(())
    }

    fn enqueue(&mut self, waiting: Waiting<'a>) {
        match waiting.is_own {
            true => self.own_queue.push_back(waiting),
            false => self
                .other_queue
                .entry(Reverse(waiting.pod.priority()))
                .or_default()
                .push_back(waiting),
        }
    }

    fn note_news(&mut self) {
        self.has_news = true;
        if self.awaited.len() <= SMALL_CLUSTER {
            self.hopeless.clear();
        }
    }

    fn update_budgets(&mut self) {
        self.unseen
            .drain(..)
            .for_each(|it| _ = self.seen.change_allowance(it, -1));
    }

    fn stop_old(&mut self) -> Option<()> {
        let pod = self.old.pop_front()?;
        self.progress.old_running -= 1;
        self.outcome.retired += 1;
        let node = self.cluster.position_of(&pod.node)?;
        self.cluster.terminate(pod, node)?;
        self.progress.old_stopping += 1;
        self.stopping.push((pod, node, true));
        if self.luck.is_none() {
            self.exit(self.stopping.len() - 1);
        }
        Some(())
    }

    fn exit(&mut self, at: usize) {
        let (pod, node, is_old) = self.stopping.swap_remove(at);
        self.cluster.remove_terminated(pod, node);
        self.chooser.changed.push(node);
        match is_old {
            true => self.progress.old_stopping -= 1,
            false => self.awaited[node] -= 1,
        }
        self.note_news();
    }

    fn schedule(&mut self, waiting: Waiting<'a>) {
        let Waiting { pod, pinned_to, .. } = waiting;
        let likeness = (
            Arc::as_ptr(&pod.spec).addr(),
            pod.meta.labels.identity(),
            pinned_to,
        );
        if self.hopeless.contains(&likeness) {
            return self.parked.push(waiting);
        }
        let Some(node) = self
            .fitting_node(&waiting)
            .or_else(|| self.preempt(&waiting))
        else {
            self.hopeless.insert(likeness);
            return self.parked.push(waiting);
        };
        self.cluster.add(pod, node);
        self.chooser.changed.push(node);
        self.starting.push_back((waiting, node));
    }

    fn fitting_node(&mut self, Waiting { pod, pinned_to, .. }: &Waiting<'a>) -> Option<usize> {
        let incoming = self.cluster.incoming(pod);
        match (pinned_to, &mut self.luck) {
            (Some(node), _) => incoming.check(*node).ok().map(|()| *node),
            (None, Some(luck)) => luck.choice(incoming.fitting_nodes()),
            (None, None) => incoming.best_node(),
        }
    }

    fn preempt(&mut self, &Waiting { pod, pinned_to, .. }: &Waiting<'a>) -> Option<usize> {
        if pod.spec.preemption_policy == "Never" || pod.priority() <= self.lowest_priority {
            return None;
        }
        let Room { node, victims, .. } =
            self.chooser
                .choose(&self.cluster, &self.seen, (pod, pinned_to), &mut self.luck)?;
        victims
            .iter()
            .filter(|it| !it.terminating)
            .for_each(|it| self.take_victim(it, node));
        // The extender spends a budget itself, while the disruption controller takes a moment.
        if self.luck.is_none() || self.seen.policy == Policy::KeepBudgets {
            self.update_budgets();
        }
        Some(node)
    }

    fn take_victim(&mut self, victim: &Resident<'a>, node: usize) {
        let pod = victim.pod;
        let unready = self
            .starting
            .iter()
            .position(|it| ptr::eq(it.0.pod, pod) && it.1 == node);
        let unready = unready
            .and_then(|at| self.starting.remove(at))
            .map(|it| it.0);
        self.cluster.terminate(pod, node);
        // A pod that is only nominated just loses its place.
        if let Some(waiting) = unready
            .clone()
            .filter(|_| self.awaited[node] > 0 && self.luck.as_mut().is_none_or(Rng::bool))
        {
            self.cluster.remove_terminated(pod, node);
            return self.enqueue(waiting);
        }
        self.stopping.push((pod, node, false));
        self.awaited[node] += 1;
        self.outcome.victims.push(pod);
        let owes = if unready.is_some() {
            Vec::new()
        } else {
            self.real.guarding(victim)
        };
        for &budget in &owes {
            self.unseen.push(budget);
            if self.real.change_allowance(budget, -1) < 0 {
                self.outcome.broken.insert(self.real.get(budget).meta.key());
            }
        }
        let is_own = self
            .task
            .shapes
            .as_ptr_range()
            .contains(&ptr::from_ref(pod));
        self.progress.ready -= usize::from(is_own && unready.is_none());
        if let Some(at) = self.old.iter().position(|it| ptr::eq(*it, pod)) {
            self.old.remove(at);
            self.progress.old_running -= 1;
        } else if pod.meta.controller().is_none() {
            self.outcome.lost.push(pod);
        } else if !pod.is_static() {
            let pinned_to = pod.is_controlled_by("DaemonSet").then_some(node);
            self.unmade.push_back(unready.unwrap_or(Waiting {
                pod,
                pinned_to,
                is_own,
                owes,
            }));
        }
    }
}
