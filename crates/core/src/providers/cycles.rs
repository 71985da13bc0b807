//! Breaks dependency cycles by priority.

use super::{Cycle, Need, Reason};
use crate::model::Pod;

/// `needs` is sorted by user, and stays so.
pub(super) fn remove(pods: &[&Pod], needs: &mut Vec<Need>) -> Vec<Cycle> {
    let mut cycles = Vec::new();
    // Every other need points down the stack of roles.
    if !needs
        .iter()
        .any(|need| matches!(need.reason, Reason::Annotation | Reason::Volume))
    {
        return cycles;
    }
    while let Some(ring) = find(pods.len(), needs) {
        let weakness = |&at: &usize| {
            let need = &needs[at];
            (
                need.firm,
                pods[need.provider].priority(),
                need.reason == Reason::Annotation,
                need.provider,
            )
        };
        let Some(weakest) = ring.iter().copied().min_by_key(weakness) else {
            break;
        };
        let members = ring.iter().map(|&at| needs[at].user).collect();
        let dropped = needs.remove(weakest);
        // A mere preference gives way without a word.
        if dropped.firm {
            cycles.push(Cycle {
                pods: members,
                dropped,
            });
        }
    }
    cycles
}

/// The positions in `needs` of one cycle's edges.
fn find(pods: usize, needs: &[Need]) -> Option<Vec<usize>> {
    let mut next: Vec<usize> = (0..pods)
        .map(|pod| needs.partition_point(|need| need.user < pod))
        .collect();
    let mut on_path = vec![false; pods];
    let mut path: Vec<usize> = Vec::new();
    for root in 0..pods {
        loop {
            let pod = path.last().map_or(root, |&edge| needs[edge].provider);
            on_path[pod] = true;
            let Some(need) = needs.get(next[pod]).filter(|need| need.user == pod) else {
                on_path[pod] = false;
                if path.pop().is_none() {
                    break;
                }
                continue;
            };
            path.push(next[pod]);
            next[pod] += 1;
            if on_path[need.provider] {
                return Some(
                    path.into_iter()
                        .skip_while(|&edge| needs[edge].user != need.provider)
                        .collect(),
                );
            }
        }
    }
    None
}
