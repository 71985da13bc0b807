//! Keeps a verdict for every node, and tells when a budget starts to block drains.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::sleep;
use winddown_cluster::resource_of;
use winddown_core::{
    model::{Meta, Text, Timestamp},
    plan::drain::{Verdict, survey},
    rules::{self, RULES},
    wording::some_of,
};
use winddown_input::Kind;

use crate::{cache::Caches, metrics::Warnings, replica::Controller};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Time alone changes a verdict, as when a pod outlasts its grace.
const SURVEY_AT_LEAST_EVERY: Duration = Duration::from_secs(60);
/// It rests this many times as long as a survey took, which keeps it under a tenth of a core.
const REST: u32 = 20;

/// By UID, each with the message of its event.
type Blocking = BTreeMap<Text, (Meta, String)>;

pub async fn keep_current(controller: Arc<Controller>) {
    let pool = Arc::new(
        rayon::ThreadPoolBuilder::new()
            .num_threads(1)
            .build()
            .expect("a thread can be started"),
    );
    let (mut last, mut blocking, mut told) =
        (None::<(u64, Instant)>, Blocking::new(), BTreeSet::new());
    loop {
        let (cache, began) = (controller.cache.clone(), Instant::now());
        let revision = cache.revision();
        if !cache.can_survey() {
            (*controller.warnings.lock(), last) = (Warnings::default(), None);
        } else if last.is_none_or(|it| it.0 != revision || it.1.elapsed() > SURVEY_AT_LEAST_EVERY) {
            let pool = pool.clone();
            // The webhook goes on even if this fails.
            let found = tokio::task::spawn_blocking(move || pool.install(|| look(&cache))).await;
            (*controller.warnings.lock(), blocking) = found.unwrap_or_default();
            last = Some((revision, began));
        }
        told.retain(|uid| blocking.contains_key(uid));
        for (uid, (budget, message)) in blocking.iter().filter(|_| controller.election.leads()) {
            if told.insert(uid.clone()) {
                controller.events.warning(
                    &resource_of(Kind::PodDisruptionBudget),
                    budget,
                    "BlocksDrains",
                    message.clone(),
                );
            }
        }
        sleep(LOOK_EVERY.max(began.elapsed() * REST)).await;
    }
}

fn look(cache: &Caches) -> (Warnings, Blocking) {
    let (now, warnings) = (Timestamp::now(), Warnings::default());
    let snapshot = cache.whole_snapshot(now);
    let verdicts = survey(&snapshot, now);
    let mut by_budget = BTreeMap::<&Text, Vec<_>>::new();
    for own in verdicts.iter().filter(|it| it.verdict != Verdict::Unknown) {
        warnings
            .drainable
            .get_or_create(&[("node", own.node.to_string())])
            .set((own.verdict == Verdict::Drains).into());
        for blocker in &own.blockers {
            let namespace = blocker.pod.split('/').next().unwrap_or_default();
            warnings
                .blockers
                .get_or_create(&[
                    ("namespace", namespace.into()),
                    ("class", blocker.class.name().into()),
                ])
                .inc();
            blocker
                .budgets
                .iter()
                .for_each(|it| by_budget.entry(it).or_default().push(blocker));
        }
    }
    for finding in rules::check(&snapshot, None, &Vec::from_iter(&RULES)).findings {
        let severity = format!("{:?}", finding.severity).to_lowercase();
        warnings
            .findings
            .get_or_create(&[("rule", finding.rule.into()), ("severity", severity)])
            .inc();
    }
    let blocking = snapshot.budgets.iter().filter_map(|budget| {
        let blockers = by_budget.get(&budget.meta.key())?;
        let (nodes, first) = (
            some_of(BTreeSet::from_iter(blockers.iter().map(|it| &it.node))),
            blockers[0],
        );
        let message = format!(
            "A drain of {nodes} cannot end: {}. To mend it: {}",
            first.message, first.remedy
        );
        Some((budget.meta.uid.clone(), (budget.meta.clone(), message)))
    });
    (warnings, blocking.collect())
}
