//! Records how pods end, since Kubernetes forgets that with the pod. `winddown_core::why` tells the cause.

mod ring;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::StreamExt;
use ring::Ring;
use tokio::time::{Instant, sleep};
use winddown_cluster::{Change, Scope, Trouble, resource_of};
use winddown_core::{
    model::{Text, Timestamp},
    why::{self, EVENT_SELECTOR, Event, History, PodState, Stop},
};
use winddown_input::Kind;

use crate::{objects::PAGES, replica::Controller};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A stop is written once the events about it have had this long to arrive.
const SETTLE: Duration = Duration::from_millis(500);
/// A follower keeps a stop for long enough to write it after a change of leader.
const KEEP: Duration = Duration::from_secs(30);
/// A probe's event comes before the container's exit, by as much as its grace.
const EVENTS_LAST_SECONDS: i64 = 600;
const MOST_WAITING: usize = 10_000;

/// The pods that have changed lately.
struct Case {
    latest: PodState,
    stops: Vec<Stop>,
    opened: Instant,
    changed: Instant,
    is_written: bool,
}

#[derive(Default)]
struct Recent {
    /// By `namespace/name`, and then by UID.
    cases: HashMap<Text, HashMap<Text, Case>>,
    /// By `namespace/name` of the pod.
    events: HashMap<Text, Vec<Event>>,
}

impl Recent {
    fn judge(&mut self, controller: &Controller, state: PodState) {
        let (key, now) = (state.pod.key(), Instant::now());
        let events = self.events.get(&key).cloned().unwrap_or_default();
        let mut history = History {
            pods: vec![state.clone()],
            events,
            ..History::default()
        };
        controller
            .cache
            .node(&state.pod.node)
            .iter()
            .for_each(|it| history.note_node(it));
        let new = Case {
            latest: state.clone(),
            stops: Vec::new(),
            opened: now,
            changed: now,
            is_written: true,
        };
        let case = self
            .cases
            .entry(key)
            .or_default()
            .entry(state.pod.meta.uid.clone())
            .or_insert(new);
        let before = case.stops.clone();
        why::stops(&history)
            .iter()
            .filter(|it| it.uid == state.pod.meta.uid)
            .for_each(|it| it.merge_into(&mut case.stops));
        case.is_written &= case.stops == before;
        (case.latest, case.changed) = (state, now);
    }

    fn update(&mut self, controller: &Controller) {
        let (pods, events) = controller.cache.inbox.take();
        let mut states = Vec::new();
        for event in events {
            let key = event.deleted_pod().unwrap_or_else(|| event.object.key());
            states.extend(
                self.cases
                    .get(&key)
                    .into_iter()
                    .flat_map(HashMap::values)
                    .map(|it| it.latest.clone()),
            );
            if self.events.len() < 2 * MOST_WAITING {
                let own = self.events.entry(key).or_default();
                own.retain(|it| !it.is_repeated_by(&event));
                own.push(event);
            }
        }
        for state in states.into_iter().chain(pods.into_iter().flatten()) {
            match self.cases.len() < MOST_WAITING || self.cases.contains_key(&state.pod.key()) {
                true => self.judge(controller, state),
                false => _ = controller.cache.inbox.dropped.inc(),
            }
        }
        self.cases.retain(|_, cases| {
            cases.retain(|_, it| it.changed.elapsed() < KEEP);
            !cases.is_empty()
        });
        self.events.retain(|_, events| events.iter().any(is_recent));
    }
}

fn is_recent(event: &Event) -> bool {
    event
        .last()
        .is_some_and(|it| Timestamp::now().as_second() - it.as_second() < EVENTS_LAST_SECONDS)
}

pub async fn record(controller: Arc<Controller>) {
    tokio::join!(follow_events(&controller), write(&controller));
}

async fn follow_events(controller: &Controller) {
    let scope = Scope {
        field_selector: Some(EVENT_SELECTOR.into()),
        ..Scope::default()
    };
    let cache = controller.cache.clone();
    let note = move |json: &str| {
        let event = serde_json::from_str::<Event>(json)
            .ok()
            .filter(|it| it.is_read() && is_recent(it));
        event.into_iter().for_each(|it| cache.inbox.note_event(it));
        Ok(())
    };
    let (mut changes, mut trouble) = (
        controller
            .cluster
            .watch_with(&resource_of(Kind::Event), &scope, note),
        Trouble::with("watch events"),
    );
    while let Some(change) = changes.next().await {
        trouble.note(if let Change::Lost(error) = change {
            Err(error)
        } else {
            Ok(())
        });
    }
}

/// Everyday stops have pages of their own, so that a large rollout does not push the others out.
async fn write(controller: &Controller) {
    let (mut recent, mut rings) = (Recent::default(), [Ring::new(0), Ring::new(PAGES)]);
    let mut trouble = Trouble::with("record the stops of pods");
    loop {
        sleep(LOOK_EVERY).await;
        recent.update(controller);
        if !controller.election.leads() {
            rings.iter_mut().for_each(Ring::forget);
            continue;
        }
        let due = recent
            .cases
            .values_mut()
            .flat_map(HashMap::values_mut)
            .filter(|it| !it.is_written && it.opened.elapsed() >= SETTLE);
        for case in due {
            case.is_written = true;
            for stop in &case.stops {
                match rings[usize::from(stop.is_routine())].add(stop) {
                    true => controller.metrics.recorded.inc(),
                    false => controller.cache.inbox.dropped.inc(),
                };
            }
        }
        for ring in &mut rings {
            if let Some(outcome) = ring.write(controller).await {
                trouble.note(outcome);
            }
        }
    }
}
