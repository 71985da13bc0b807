//! Why pods stopped, and what a drain waits for, from the traces that Kubernetes keeps.
//!
//! A [`History`] holds pods, events and what `winddown controller` has recorded. [`stops`] reads it,
//! for the command and for the controller alike.

mod advice;
mod draining;
mod ends;
mod history;
mod restarts;
mod stop;
mod subject;

use std::collections::BTreeMap;

pub use draining::{Advice, Remaining};
pub use history::*;
use serde::Serialize;
pub use stop::{Stop, StopCause};
pub use subject::Subject;

use crate::{
    model::{Snapshot, Text, Timestamp},
    plan::{
        SCHEMA_VERSION,
        drain::{Blocker, Unknown, Verdict},
    },
    wording::NotFound,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub schema_version: u32,
    pub subject: String,
    /// Newest first.
    pub stops: Vec<Stop>,
    /// These four are about a node that is being drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    pub blockers: Vec<Blocker>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknowns: Vec<Unknown>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remaining: Vec<Remaining>,
    pub assumptions: Vec<String>,
}

/// One pod, of the several that may have had its name.
#[derive(Default)]
struct Traces<'a> {
    key: Text,
    uid: Text,
    object: Option<&'a PodState>,
    events: Vec<&'a Event>,
    /// In which a controller says that it deleted a pod of this name.
    deletions: Vec<&'a Event>,
}

fn traces(history: &History) -> Vec<Traces<'_>> {
    let mut all = BTreeMap::<(Text, Text), Traces>::new();
    for state in &history.pods {
        all.entry((state.pod.key(), state.pod.meta.uid.clone()))
            .or_default()
            .object = Some(state);
    }
    let own = |key: &Text| (key.clone(), Text::default())..(key.clone(), "~".into());
    let (named, others): (Vec<_>, Vec<_>) = history
        .events
        .iter()
        .filter(|it| it.object.kind == "Pod")
        .partition(|it| !it.object.uid.is_empty());
    // A kubelet knows a static pod by another UID than its mirror has.
    let statics = history
        .pods
        .iter()
        .map(|it| &it.pod)
        .filter(|it| it.is_static());
    let mirrors = BTreeMap::from_iter(statics.map(|it| (it.kubelet_uid(), &it.meta.uid)));
    named.into_iter().for_each(|it| {
        let uid = mirrors
            .get(&*it.object.uid)
            .copied()
            .unwrap_or(&it.object.uid);
        all.entry((it.object.key(), uid.clone()))
            .or_default()
            .events
            .push(it)
    });
    // These name no UID, so they go to every pod of the name, and count only near its end.
    let deletions = history
        .events
        .iter()
        .filter_map(|it| Some((it.deleted_pod()?, it)));
    for (key, event) in others
        .into_iter()
        .map(|it| (it.object.key(), it))
        .chain(deletions)
    {
        if all.range(own(&key)).next().is_none() {
            all.insert((key.clone(), Text::default()), Traces::default());
        }
        all.range_mut(own(&key))
            .for_each(|it| it.1.deletions.push(event));
    }
    all.into_iter()
        .map(|((key, uid), traces)| Traces { key, uid, ..traces })
        .collect()
}

/// Newest first, and without advice.
pub fn stops(history: &History) -> Vec<Stop> {
    let of_pod = |it: Traces| {
        let end = ends::of(&it, history);
        restarts::of(&it, history, end.is_some())
            .into_iter()
            .chain(end)
    };
    let mut by_pod = BTreeMap::<Text, Vec<Stop>>::new();
    for stop in history
        .remembered
        .iter()
        .cloned()
        .chain(traces(history).into_iter().flat_map(of_pod))
    {
        stop.merge_into(by_pod.entry(stop.pod.clone()).or_default());
    }
    let mut stops = Vec::from_iter(by_pod.into_values().flatten());
    stops.sort_by_key(|it| std::cmp::Reverse(it.at));
    stops
}

/// `since` leaves out what happened before it.
pub fn explain(
    history: &History,
    snapshot: &Snapshot,
    subject: &Subject,
    since: Option<Timestamp>,
    now: Timestamp,
) -> Result<Explanation, NotFound> {
    let all = stops(history);
    let mut explanation = Explanation {
        schema_version: SCHEMA_VERSION,
        subject: subject.to_string(),
        ..Explanation::default()
    };
    explanation.stops = all
        .iter()
        .filter(|it| subject.covers(it))
        .cloned()
        .collect();
    if explanation.stops.is_empty() {
        subject.require_trace(history, snapshot, &all)?;
    }
    explanation
        .stops
        .retain(|it| it.at.zip(since).is_none_or(|(at, since)| at >= since));
    for stop in &mut explanation.stops {
        advice::complete(stop, history, snapshot, &mut explanation.assumptions);
    }
    if let Subject::Node(name) = subject
        && let Some(node) = snapshot.node(name)
    {
        draining::describe(&mut explanation, snapshot, node, history, now);
    }
    explanation.assumptions.extend(history.gaps.clone());
    if !history.has_events && history.gaps.is_empty() {
        explanation.assumptions.push("The input has no events; add `kubectl get events -A -o yaml`, or use `winddown snapshot`.".into());
    } else if !history.has_controller {
        explanation.assumptions.push("Events last an hour by default, and no `winddown controller` has recorded what came before.".into());
    }
    let mut seen = rustc_hash::FxHashSet::default();
    explanation.assumptions.retain(|it| seen.insert(it.clone()));
    Ok(explanation)
}
