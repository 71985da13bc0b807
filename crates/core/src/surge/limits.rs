//! Where a second copy of a pod is needed, and where none may be started.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::model::{HASH_LABEL, Pod, SelectorIndex, Snapshot, Text, VolumeSource, Workload};

/// Why no second copy can be started.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("the pod has no controller")]
    NoController,
    #[error("only a Deployment can run an extra pod, and this is a {0}")]
    OtherKind(Text),
    #[error("{0} is not in the input")]
    Unseen(String),
    #[error("its strategy is Recreate")]
    Recreate,
    #[error("its strategy has maxSurge: 0")]
    NoSurge,
    #[error("its claim {0} is {1}")]
    Claim(Text, Text),
    #[error("its volume {0} attaches to one node at a time")]
    Disk(Text),
    #[error("its template names a node")]
    Pinned,
    #[error("{0} selects on {HASH_LABEL}")]
    SelectsHash(String),
    #[error("a rollout is under way")]
    Rollout,
    #[error("the ResourceQuota {0} has no headroom in {1}")]
    Quota(Text, Text),
    #[error("the API refuses its new pods, as for a quota")]
    CannotCreate,
    #[error("there is no room for a second pod{0}")]
    NoRoom(String),
    #[error("the replacement that was started for it is not Ready")]
    ReplacementFailed,
}

/// What is left of one entry of a quota, in thousandths, if no extra pod runs.
struct Headroom {
    quota: usize,
    resource: Text,
    left: i64,
}

pub struct Limits<'a> {
    pub snapshot: &'a Snapshot,
    budgets: SelectorIndex<'a>,
    /// For each budget.
    tight: OnceLock<Vec<bool>>,
    /// By namespace.
    headrooms: OnceLock<FxHashMap<Text, Vec<Headroom>>>,
}

impl<'a> Limits<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            budgets: SelectorIndex::of_budgets(&snapshot.budgets),
            tight: OnceLock::new(),
            headrooms: OnceLock::new(),
        }
    }

    fn budgets_of(&self, pod: &Pod) -> Vec<usize> {
        self.budgets.matching(&pod.meta.namespace, &pod.meta.labels)
    }

    pub fn has_tight_budget(&self, pod: &Pod) -> bool {
        let (snapshot, [only]) = (self.snapshot, &self.budgets_of(pod)[..]) else {
            return false;
        };
        let all = || {
            let selected = snapshot.budgets.iter().zip(snapshot.pods_by_budget());
            selected
                .map(|(budget, pods)| budget.needs_every_replica(&pods, snapshot))
                .collect()
        };
        // An operator relaxes its budget once it has moved the pod's work, and not before.
        self.tight.get_or_init(all)[*only]
            && snapshot
                .operator_of(&snapshot.budgets[*only], pod)
                .is_none()
    }

    /// Whether it is an outage when neither it nor a sibling is Ready.
    pub fn serves(&self, pod: &Pod) -> bool {
        let snapshot = self.snapshot;
        let keeps_serving = |at: usize| {
            let budget = &snapshot.budgets[at];
            let operator = snapshot.operator_of(budget, pod);
            operator.is_some_and(|it| it.keeps_serving_for(pod, Some(budget), snapshot))
        };
        pod.is_meant_to_serve() && !self.budgets_of(pod).into_iter().any(keeps_serving)
    }

    /// `workload` may be newer than the snapshot. Room is not looked at.
    pub fn obstacle(&self, pod: &Pod, workload: Option<&Workload>) -> Option<Obstacle> {
        let deployment = match (pod.manager_kind(), workload) {
            ("Pod", _) => return Some(Obstacle::NoController),
            (_, Some(it)) if it.kind == "Deployment" => it,
            (_, Some(it)) => return Some(Obstacle::OtherKind(it.kind.clone())),
            ("Deployment", None) => return Some(Obstacle::Unseen("its Deployment".into())),
            (kind, None) => return Some(Obstacle::OtherKind(kind.into())),
        };
        let progress = &deployment.progress;
        let is_rolling =
            deployment.is_unobserved() || progress.updated_replicas < progress.replicas;
        let of_strategy = [
            (deployment.strategy.recreates, Obstacle::Recreate),
            (
                deployment.max_surge(self.snapshot.replicas(deployment).max(1)) == 0,
                Obstacle::NoSurge,
            ),
            (!deployment.template.node.is_empty(), Obstacle::Pinned),
        ];
        let of_state = [
            (progress.cannot_create, Obstacle::CannotCreate),
            (is_rolling, Obstacle::Rollout),
        ];
        let first = |(applies, obstacle): (bool, Obstacle)| applies.then_some(obstacle);
        (of_strategy.into_iter().find_map(first))
            .or_else(|| self.unshared_volume(pod))
            .or_else(|| self.hash_selector(pod).map(Obstacle::SelectsHash))
            .or_else(|| self.full_quota(pod, &[]))
            .or_else(|| of_state.into_iter().find_map(first))
    }

    fn unshared_volume(&self, pod: &Pod) -> Option<Obstacle> {
        let of_claim = |name: &Text| {
            let Some(claim) = self.snapshot.storage.claim(&pod.meta.namespace, name) else {
                return Some(Obstacle::Unseen(format!("its claim {name}")));
            };
            let modes = &claim.spec.access_modes;
            // A volume that is also ReadOnlyMany still has one writer.
            let once = modes.iter().find(|it| !it.ends_with("Many"));
            let mode = once.filter(|_| modes.iter().all(|it| it != "ReadWriteMany"))?;
            Some(Obstacle::Claim(name.clone(), mode.clone()))
        };
        pod.spec
            .volumes
            .iter()
            .find_map(|volume| match &volume.source {
                VolumeSource::Claim(name) => of_claim(name),
                VolumeSource::Disk(_) => Some(Obstacle::Disk(volume.name.clone())),
                _ => None,
            })
    }

    /// A Service or a budget that would lose the pod with its hash.
    fn hash_selector(&self, pod: &Pod) -> Option<String> {
        let (snapshot, namespace) = (self.snapshot, &pod.meta.namespace);
        let first = snapshot
            .services
            .partition_point(|it| it.meta.namespace < *namespace);
        let mut services = snapshot.services[first..]
            .iter()
            .take_while(|it| it.meta.namespace == *namespace);
        let service = services.find(|it| {
            let mut wanted = it.spec.selector.iter();
            it.spec.selector.has(HASH_LABEL)
                && wanted.all(|(key, value)| pod.meta.labels.get(key) == Some(value))
        });
        let mut budgets = self
            .budgets_of(pod)
            .into_iter()
            .map(|at| &snapshot.budgets[at]);
        let budget = budgets.find(|budget| {
            let mut requirements = budget.spec.selector.iter().flat_map(|it| &it.requirements);
            requirements.any(|it| it.key == HASH_LABEL)
        });
        let service = service.map(|it| format!("the Service {}", it.meta.name));
        service.or(budget.map(|it| format!("the budget {}", it.meta.name)))
    }

    /// Whether a copy has to wait until some of the `extra` pods have gone. Each of those comes with
    /// whether it is stopping.
    pub fn must_queue(&self, pod: &Pod, deployment: &Workload, extra: &[(&Pod, bool)]) -> bool {
        let own = extra
            .iter()
            .filter(|(it, is_stopping)| !is_stopping && it.is_sibling_of(pod));
        own.count() as i32 >= deployment.max_surge(self.snapshot.replicas(deployment).max(1))
            || self.full_quota(pod, extra).is_some()
    }

    fn full_quota(&self, pod: &Pod, extra: &[(&Pod, bool)]) -> Option<Obstacle> {
        let headrooms = self.headrooms.get_or_init(|| headrooms(self.snapshot));
        let full = headrooms.get(&*pod.meta.namespace)?.iter().find(|it| {
            let charge = |pod| self.snapshot.quotas[it.quota].charge(pod, &it.resource);
            let all = extra.iter().map(|it| charge(it.0));
            charge(pod) > 0 && all.fold(charge(pod), i64::saturating_add) > it.left
        })?;
        Some(Obstacle::Quota(
            self.snapshot.quotas[full.quota].meta.name.clone(),
            full.resource.clone(),
        ))
    }
}

/// A quota's status can lag, and a file can lack pods, so the higher count is taken.
fn headrooms(snapshot: &Snapshot) -> FxHashMap<Text, Vec<Headroom>> {
    let mut pods = FxHashMap::<&str, Vec<&Pod>>::default();
    pods.extend(
        snapshot
            .quotas
            .iter()
            .map(|it| (&*it.meta.namespace, Vec::new())),
    );
    for pod in snapshot.pods.iter().filter(|_| !snapshot.quotas.is_empty()) {
        pods.entry(&pod.meta.namespace)
            .and_modify(|it| it.push(pod));
    }
    let mut headrooms = FxHashMap::<_, Vec<_>>::default();
    for (at, quota) in snapshot.quotas.iter().enumerate() {
        let namespace = &*quota.meta.namespace;
        for (resource, hard) in quota.spec.hard.iter() {
            let sum = |keep: fn(&Pod) -> bool| {
                let kept = pods[namespace].iter().filter(|it| keep(it));
                kept.map(|it| quota.charge(it, resource))
                    .fold(0, i64::saturating_add)
            };
            let reported = quota.status.used.get(resource).map_or(0, |it| it.millis());
            let used = reported
                .max(sum(|_| true))
                .saturating_sub(sum(Pod::is_released));
            let left = hard.millis().saturating_sub(used);
            headrooms
                .entry(namespace.into())
                .or_default()
                .push(Headroom {
                    quota: at,
                    resource: resource.clone(),
                    left,
                });
        }
    }
    headrooms
}
