//! On nodes whose NodePool asks for it, the leader evicts each phase with a grace that fits.
//!
//! It only ever evicts, so budgets hold. Deleting a pod at the deadline stays Karpenter's business.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::FuturesUnordered};
use winddown_cluster::{ApiError, ErrorKind, StopOptions};
use winddown_core::{
    model::{Node, Pod, Text},
    order::{Grace, Stage},
    wording::some_of,
};

use crate::{
    Controller,
    drainer::Drainer,
    events::Event,
    now,
    rules::{Mode, Rules},
    turns::Turns,
};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const CONCURRENT_REQUESTS: usize = 32;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Other webhooks may take this long.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(30);

struct Attempt {
    next_at: Instant,
    pause: Duration,
    /// The last refusal, which is reported only when it changes.
    refusal: Option<ErrorKind>,
}

struct Leader<'a> {
    controller: &'a Controller,
    /// By the pod's UID.
    attempts: HashMap<Text, Attempt>,
    /// The UIDs of nodes whose timetable has been checked.
    audited: HashSet<Text>,
}

pub async fn carry_out(controller: Arc<Controller>) {
    let mut leader = Leader {
        controller: &controller,
        attempts: HashMap::new(),
        audited: HashSet::new(),
    };
    let (cluster, mut ticks) = (
        &controller.cluster.with_timeout(EVICTION_TIMEOUT),
        tokio::time::interval(LOOK_EVERY),
    );
    let (mut waiting, mut requests) = (Vec::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            _ = ticks.tick() => waiting = leader.due(),
            Some((pod, grace, reply)) = requests.next() => leader.note(pod, grace, reply),
        }
        while requests.len() < CONCURRENT_REQUESTS
            && let Some((pod, grace)) = waiting.pop()
        {
            leader.attempt(&pod).next_at = Instant::now() + EVICTION_TIMEOUT;
            let options = StopOptions {
                grace_seconds: grace.limited_by.map(|_| grace.seconds),
                dry_run: false,
            };
            requests.push(async move {
                let reply = cluster.evict(&pod, options).await;
                (pod, grace, reply)
            });
        }
    }
}

impl Leader<'_> {
    fn attempt(&mut self, pod: &Pod) -> &mut Attempt {
        let first = Attempt {
            next_at: Instant::now(),
            pause: FIRST_PAUSE,
            refusal: None,
        };
        self.attempts.entry(pod.meta.uid.clone()).or_insert(first)
    }

    /// The taint has to be there too, or the evicted pods' replacements would come back to the
    /// node.
    fn committed_nodes(&self) -> Vec<(Arc<Node>, Rules)> {
        let cache = self.controller.cache.read();
        if !cache.is_current() || !self.controller.lease.lock().leads() {
            return Vec::new();
        }
        let rules_of = |node: &Arc<Node>| {
            let (pool, claim) = cache.karpenter_of(node)?;
            Some((
                node.clone(),
                Rules::of_pool(pool, claim, node, &self.controller.options.config)?,
            ))
        };
        cache
            .nodes()
            .filter(|node| Drainer::of(node) == Some(Drainer::Karpenter))
            .filter_map(rules_of)
            .collect()
    }

    /// The pods to evict now.
    fn due(&mut self) -> Vec<(Arc<Pod>, Grace)> {
        let (nodes, now, mut due) = (self.committed_nodes(), now(), Vec::new());
        self.audited
            .retain(|uid| nodes.iter().any(|(node, _)| node.meta.uid == *uid));
        self.attempts
            .retain(|_, attempt| attempt.next_at.elapsed() < EVICTION_TIMEOUT);
        for (node, rules) in &nodes {
            let turns = self.controller.turns_on(node, rules, None);
            if let Mode::Deadline { start, end } = rules.mode
                && self.audited.insert(node.meta.uid.clone())
            {
                self.warn_of_early_deletes(node, &turns, (end - start) / 1000);
            }
            for (at, pod) in turns.pods.iter().enumerate() {
                let is_paused = self
                    .attempts
                    .get(&pod.meta.uid)
                    .is_some_and(|it| it.next_at > Instant::now());
                due.extend(
                    turns
                        .due(at, now)
                        .filter(|_| !is_paused)
                        .map(|grace| (pod.clone(), grace)),
                );
            }
        }
        due
    }

    /// Karpenter deletes a pod when only its own grace is left, and a delete does not pass the
    /// gate.
    fn warn_of_early_deletes(&self, node: &Node, turns: &Turns, total_seconds: i64) {
        let order = turns.state.order();
        let is_early = |&at: &usize| {
            let (member, is_held) = (&order.members[at], turns.state.stage(at) == Stage::Waiting);
            is_held
                && total_seconds - member.requested_seconds
                    < order.phases[member.phase].start_seconds
        };
        let early = some_of(
            (0..turns.pods.len())
                .filter(is_early)
                .map(|at| turns.pods[at].key()),
        );
        if !early.is_empty() {
            let message = format!(
                "Karpenter may delete {early} before earlier phases end: it starts each pod's own \
                 terminationGracePeriodSeconds before the deadline. Shorten that, or keep more time for the phase"
            );
            self.controller.events.push(Event::warning(
                "Node",
                &node.meta,
                "GraceExceedsPhase",
                message,
            ));
        }
    }

    fn note(&mut self, pod: Arc<Pod>, grace: Grace, reply: Result<(), ApiError>) {
        let (
            Controller {
                events, metrics, ..
            },
            attempt,
        ) = (self.controller, self.attempt(&pod));
        let Err(fault) = reply else {
            metrics.count_eviction("accepted");
            let cut = grace
                .limited_by
                .map(|by| format!(" (it asked for {} s; limited by {by})", pod.grace_seconds()));
            let message = format!(
                "Evicted in its phase with {} s of grace{}",
                grace.seconds,
                cut.unwrap_or_default()
            );
            return events.push(Event::normal("Pod", &pod.meta, "EvictedInPhase", message));
        };
        (attempt.next_at, attempt.pause) = (
            Instant::now() + attempt.pause,
            (attempt.pause * 2).min(LONGEST_PAUSE),
        );
        metrics.count_eviction(match fault.kind {
            ErrorKind::NotFound => return,
            ErrorKind::Budget => "budget",
            ErrorKind::Admission => "admission",
            ErrorKind::Transient | ErrorKind::Forbidden | ErrorKind::Permanent => "error",
        });
        if attempt.refusal.replace(fault.kind) != Some(fault.kind) {
            events.push(Event::warning(
                "Pod",
                &pod.meta,
                "EvictionRefused",
                format!("Still trying: {fault}"),
            ));
        }
    }
}
