//! Sorts pods into phases.

use super::{Policy, Timing, time};
use crate::{
    model::{Pod, Storage},
    providers::{Dependencies, Role},
    shape::{Phase, PlannedPod},
    wording::some_of,
};

/// Pods are named by their position in the slice that was given to [`order`].
#[derive(Clone, Debug)]
pub struct Order {
    pub policy: Policy,
    /// None is empty.
    pub phases: Vec<OrderedPhase>,
    /// One for each pod.
    pub members: Vec<Member>,
    pub dependencies: Dependencies,
}

/// Phases run in the order of their slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub group: u8,
    pub band: usize,
    /// 0, or one more than that of the last user in the same band.
    pub tier: usize,
}

#[derive(Clone, Debug, Default)]
pub struct OrderedPhase {
    pub slot: Slot,
    pub pods: Vec<usize>,
    /// In the worst case, in which every pod uses all of its grace and none is refused.
    pub start_seconds: i64,
    pub duration_seconds: i64,
    /// What later phases keep back of the same band.
    pub kept_in_band_seconds: i64,
    /// What they keep back of the whole deadline.
    pub kept_in_all_seconds: i64,
}

#[derive(Clone, Debug)]
pub struct Member {
    /// A position in [`Order::phases`].
    pub phase: usize,
    pub priority: i32,
    pub requested_seconds: i64,
    /// In the worst case. With a clock running, a pod gets more if earlier phases were quick.
    pub grace: Grace,
    /// The user that it was moved behind.
    pub follows: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grace {
    pub seconds: i64,
    /// The setting that decided, where the pod's own grace did not.
    pub limited_by: Option<&'static str>,
}

/// Priority bands first; then each provider moves just far enough to follow its last user.
pub fn order(pods: &[&Pod], storage: &Storage, policy: &Policy) -> Order {
    order_with(pods, Dependencies::among(pods, storage), policy)
}

/// By group and band only, as drainers that know no providers go.
pub fn order_by_rank_alone(pods: &[&Pod], policy: &Policy) -> Order {
    order_with(pods, Dependencies::default(), policy)
}

fn order_with(pods: &[&Pod], dependencies: Dependencies, policy: &Policy) -> Order {
    let own_slot = |pod: &&Pod| Slot {
        group: policy.group_of.map_or(0, |group_of| group_of(pod)),
        band: policy.bands.position_of(policy.priority_of(pod)),
        tier: 0,
    };
    let mut slots: Vec<Slot> = pods.iter().map(own_slot).collect();
    let mut follows = vec![None; pods.len()];
    // The needs have no cycle, so this ends after as many rounds as the longest chain has links.
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for need in &dependencies.needs {
            let (user, provider) = (slots[need.user], slots[need.provider]);
            if user.group == provider.group && provider <= user {
                slots[need.provider] = Slot {
                    tier: user.tier + 1,
                    ..user
                };
                (follows[need.provider], moved) = (Some(need.user), true);
            }
        }
    }

    let mut used = slots.clone();
    used.sort_unstable();
    used.dedup();
    let mut phases: Vec<_> = used
        .iter()
        .map(|&slot| OrderedPhase {
            slot,
            ..OrderedPhase::default()
        })
        .collect();
    let mut members = Vec::with_capacity(pods.len());
    for (at, pod) in pods.iter().enumerate() {
        let phase = used.partition_point(|slot| *slot < slots[at]);
        phases[phase].pods.push(at);
        members.push(Member {
            phase,
            priority: policy.priority_of(pod),
            requested_seconds: pod.grace_seconds(),
            grace: time::wanted(pod.grace_seconds(), policy),
            follows: follows[at],
        });
    }
    let mut order = Order {
        policy: policy.clone(),
        phases,
        members,
        dependencies,
    };
    time::allot(&mut order);
    order
}

impl Order {
    /// Who is in a phase, in words.
    pub fn title(&self, phase: usize) -> String {
        let OrderedPhase { slot, pods, .. } = &self.phases[phase];
        if slot.tier == 0 {
            return self.policy.bands.title(slot.band);
        }
        let role_of = |&pod| {
            self.dependencies
                .provider(pod)
                .map_or(Role::Declared, |provider| provider.role)
        };
        let mut roles: Vec<Role> = pods.iter().map(role_of).collect();
        roles.sort_unstable();
        roles.dedup();
        format!("providers: {}", some_of(roles.into_iter().map(Role::title)))
    }

    /// Whether the phase stops a provider with one of these roles.
    pub fn provides(&self, phase: usize, roles: &[Role]) -> bool {
        let mut providers = self.dependencies.providers.iter();
        providers.any(|it| self.members[it.pod].phase == phase && roles.contains(&it.role))
    }

    /// When everything must be over, in seconds from the start.
    pub fn deadline_seconds(&self) -> Option<i64> {
        match self.policy.timing {
            Timing::Untimed => None,
            Timing::Bands => Some(
                self.policy
                    .bands
                    .iter()
                    .map(|band| band.seconds.max(0))
                    .sum(),
            ),
            Timing::Deadline(seconds) => Some(seconds),
        }
    }

    /// The deadline or the timeout, whichever comes first.
    pub fn limit_millis(&self) -> Option<i64> {
        self.deadline_seconds()
            .map(|seconds| seconds * 1000)
            .into_iter()
            .chain(self.policy.timeout_millis)
            .min()
    }

    /// The worst case in the shape of a plan. `detail` is given each pod's position.
    pub fn planned<Detail>(
        &self,
        pods: &[&Pod],
        mut detail: impl FnMut(usize) -> Detail,
    ) -> Vec<Phase<Detail>> {
        let mut plan_pod = |&at: &usize| {
            let Member {
                priority, grace, ..
            } = self.members[at];
            PlannedPod {
                priority,
                ..PlannedPod::new(pods[at], grace.seconds, grace.limited_by, detail(at))
            }
        };
        (self.phases.iter().enumerate())
            .map(|(at, phase)| Phase {
                start_seconds: phase.start_seconds,
                duration_seconds: phase.duration_seconds,
                title: self.title(at),
                pods: phase.pods.iter().map(&mut plan_pod).collect(),
            })
            .collect()
    }
}
