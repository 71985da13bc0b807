//! The preemptions of a whole rollout as text.

use winddown_core::{
    plan::preemption::{Losses, Range, Rollout},
    wording::{count, some_of},
};

use crate::{page::*, table::write_table};

const MOST_WORKLOADS: usize = 20;

pub(crate) fn write(page: &mut Page, rollout: &Rollout) {
    let Rollout {
        workload,
        pods,
        scheduled,
        unschedulable,
        preemptions,
        losses,
        ..
    } = rollout;
    let cost = match preemptions {
        0 => "none is preempted".to_owned(),
        1 => "1 other is preempted".to_owned(),
        _ => format!("{preemptions} others are preempted"),
    };
    page.heading(&format!(
        "{workload}: {scheduled} of {} will run, and {cost}",
        count(*pods, "pod")
    ));
    if rollout.replaced > 0 {
        page.text(
            3,
            FAINT,
            &format!(
                "It replaces {} of its own.",
                count(rollout.replaced, "old pod")
            ),
        );
    }
    if *unschedulable > 0 {
        page.text(
            3,
            BAD,
            &format!("There is no room for {unschedulable}, so the rollout does not end."),
        );
    }
    let row = |it: &Losses| {
        let cells = [
            it.family.to_string(),
            it.priority.to_string(),
            it.preemptions.to_string(),
            it.not_replaced.to_string(),
        ];
        (if it.not_replaced > 0 { WARY } else { PLAIN }, cells)
    };
    if !losses.is_empty() {
        page.gap();
        write_table(
            page,
            ["WORKLOAD", ">PRIORITY", ">PREEMPTED", ">NOT REPLACED"],
            losses.iter().take(MOST_WORKLOADS).map(row).collect(),
        );
    }
    if losses.len() > MOST_WORKLOADS {
        page.text(
            3,
            FAINT,
            &format!(
                "And {} more; -o json has them all.",
                losses.len() - MOST_WORKLOADS
            ),
        );
    }
    if let Some(help) = rollout.help {
        page.gap();
        page.text(
            3,
            BAD,
            &format!("Broken budgets: {}.", some_of(&rollout.broken_budgets)),
        );
        page.text(3, PLAIN, help);
    }
    for (Range { least, most }, what) in [
        (rollout.preemption_range, "be preempted"),
        (rollout.scheduled_range, "run"),
    ] {
        if least < most {
            page.gap();
            page.text(
                3,
                WARY,
                &format!(
                    "With other ties, scores or timing, from {least} to {most} pods may {what}."
                ),
            );
        }
    }
}
