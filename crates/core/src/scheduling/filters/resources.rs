//! NodeResourcesFit: the pod's request, and one place among the node's pods.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/noderesources/fit.go#L678-L765>

use crate::{
    model::{Behaviour, Version},
    scheduling::{Amounts, FilterFailure, cluster::NodeState},
};

#[derive(Clone)]
pub struct Room {
    free: Amounts,
    slots: i64,
}

impl Room {
    pub fn of(state: &NodeState) -> Self {
        Self {
            free: state.free.clone(),
            slots: state.free_slots,
        }
    }

    pub fn change(&mut self, request: &Amounts, sign: i32) {
        self.free.add(request, -sign);
        self.slots = self.slots.saturating_sub(sign.into());
    }

    pub fn check(
        &self,
        request: &Amounts,
        state: &NodeState,
        version: Version,
    ) -> Result<(), FilterFailure<'static>> {
        let Some(allocatable) = &state.allocatable else {
            return Ok(());
        };
        match (self.slots < 1, request.exceeding(&self.free)) {
            (false, 0) => Ok(()),
            (too_many_pods, short) => Err(match request.exceeding(allocatable) {
                short @ 1.. if version.has(Behaviour::OversizedIsUnresolvable) => {
                    FilterFailure::Resources {
                        too_many_pods: false,
                        short,
                        oversized: true,
                    }
                }
                _ => FilterFailure::Resources {
                    too_many_pods,
                    short,
                    oversized: false,
                },
            }),
        }
    }
}

/// The CPU and memory that one more pod may request. They turn most nodes of a full cluster down.
#[derive(Clone, Copy)]
pub struct Headroom {
    cpu: i64,
    memory: i64,
}

impl Headroom {
    pub fn of(state: &NodeState) -> Self {
        let (cpu, memory) = match state.allocatable {
            None => (i64::MAX, i64::MAX),
            Some(_) if state.free_slots < 1 => (-1, -1),
            // A pod that requests nothing fits an overcommitted node.
            Some(_) => (state.free.cpu().max(0), state.free.memory().max(0)),
        };
        Self { cpu, memory }
    }

    pub fn holds(self, request: &Amounts) -> bool {
        (request.cpu() <= self.cpu) & (request.memory() <= self.memory)
    }
}

/// How full the node would be: thousandths of its CPU and of its memory together, then its pods.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/noderesources/least_allocated.go#L30-L47>
pub fn fullness(request: &Amounts, state: &NodeState) -> (i64, usize) {
    let share = |of: fn(&Amounts) -> i64| {
        let whole = state
            .allocatable
            .as_ref()
            .map(of)
            .filter(|whole| *whole > 0);
        whole.map_or(0.0, |whole| {
            1.0 - (of(&state.free) as f64 - of(request) as f64) / whole as f64
        })
    };
    (
        ((share(Amounts::cpu) + share(Amounts::memory)) * 1000.0) as i64,
        state.residents.len(),
    )
}
