//! An eviction plan as text.

use std::collections::{BTreeMap, BTreeSet};

use crate::table::{bytes, write_table};
use winddown_core::{
    model::kubelet::Signal,
    plan::{
        PlannedPod,
        eviction::{
            DiskLayout, EvictionPlan, Headroom, Measure, NodeEvictionPlan, PodEviction, RankKey,
            Relief,
        },
    },
    wording::count,
};

use crate::{findings, page::*, timeline::write_spared};

/// More nodes than this get one line each.
const MOST_PLANS: usize = 3;
const MOST_LINES: usize = 20;

pub fn write(page: &mut Page, plan: &EvictionPlan) {
    let signal = plan.answer.signal;
    if plan.nodes.len() > MOST_PLANS {
        write_overview(page, &plan.nodes, signal);
    } else {
        plan.nodes
            .iter()
            .for_each(|node| write_node(page, node, signal));
    }
    findings::write(page, &plan.findings);
    findings::assumptions(page, &plan.assumptions);
}

fn amount(signal: Signal, amount: Option<i64>) -> String {
    match (amount, signal.measure()) {
        (None, _) => "?".to_owned(),
        (Some(amount), Measure::Memory | Measure::DiskBytes) => bytes(amount),
        (Some(amount), _) => amount.to_string(),
    }
}

fn deciding(node: &NodeEvictionPlan) -> Option<&Headroom> {
    node.detail.thresholds.iter().find(|it| it.decides)
}

fn kind(threshold: &Headroom) -> &'static str {
    if threshold.hard { "hard" } else { "soft" }
}

fn level(threshold: &Headroom) -> String {
    format!("{} {}", kind(threshold), threshold.threshold)
}

fn grace(pod: &PlannedPod<PodEviction>) -> String {
    format!(
        "{} of {}",
        seconds(pod.grace_seconds),
        seconds(pod.requested_grace_seconds)
    )
}

fn write_overview(page: &mut Page, nodes: &[NodeEvictionPlan], signal: Signal) {
    let headroom = |node| deciding(node).and_then(|it| it.headroom);
    let pressed = nodes
        .iter()
        .filter(|node| node.detail.relief.is_some())
        .count();
    page.heading(&format!(
        "Eviction for {signal}: {pressed} of {} known to be under pressure",
        count(nodes.len(), "node")
    ));
    let mut elsewhere = BTreeMap::<String, Vec<&str>>::new();
    for node in nodes {
        let met = node
            .detail
            .thresholds
            .iter()
            .filter(|it| it.met == Some(true));
        for other in BTreeSet::from_iter(
            met.filter(|it| it.signal != signal)
                .map(|it| it.signal.to_string()),
        ) {
            elsewhere.entry(other).or_default().push(&node.name);
        }
    }
    for (other, names) in elsewhere {
        let names = winddown_core::wording::some_of(names);
        page.text(
            3,
            BAD,
            &format!("A threshold of {other} is met on {names}: see --signal {other}."),
        );
    }
    let mut nodes: Vec<_> = nodes.iter().collect();
    nodes.sort_by_key(|node| headroom(node).unwrap_or(i64::MAX));
    let row = |node| {
        let (threshold, first) = (
            deciding(node),
            NodeEvictionPlan::pods(node).next().map(|(_, pod)| pod),
        );
        let cells = [
            node.name.to_string(),
            threshold.map_or("none".to_owned(), level),
            threshold.map_or(String::new(), |it| amount(signal, it.headroom)),
            first.map_or("none".to_owned(), |it| it.pod.to_string()),
            first.map(grace).unwrap_or_default(),
        ];
        (
            if node.detail.relief.is_some() {
                BAD
            } else {
                PLAIN
            },
            cells,
        )
    };
    page.gap();
    let rows = nodes.iter().copied().take(MOST_LINES).map(row).collect();
    write_table(
        page,
        ["NODE", "THRESHOLD", ">HEADROOM", "FIRST VICTIM", "GRACE"],
        rows,
    );
    page.gap();
    let cut = if nodes.len() > MOST_LINES {
        "Those with the least headroom are shown. "
    } else {
        ""
    };
    page.text(
        3,
        FAINT,
        &format!("{cut}Name a node to see its whole plan."),
    );
    write_over_limit(page, &nodes);
}

fn write_node(page: &mut Page, node: &NodeEvictionPlan, signal: Signal) {
    let detail = &node.detail;
    page.heading(&format!(
        "Eviction on {} for {signal} (Kubernetes {})",
        node.name, detail.kubernetes_version
    ));
    page.text(
        3,
        if detail.relief.is_some() { BAD } else { PLAIN },
        &verdict(node, signal),
    );
    page.gap();
    write_ranking(page, node, signal);
    page.gap();
    let is_cut = node
        .pods()
        .any(|(_, pod)| pod.grace_seconds < pod.requested_grace_seconds);
    page.paragraph(
        (STRONG, "   Grace: "),
        if is_cut { WARY } else { PLAIN },
        &format!("{}.", detail.grace_rule),
    );
    let is_met = |hard| {
        detail
            .thresholds
            .iter()
            .any(|it| (it.signal, it.hard, it.met) == (signal, hard, Some(true)))
    };
    if is_met(true) && is_met(false) {
        page.text(
            10,
            PLAIN,
            "The soft threshold is met too. Once its wait is over, the kubelet follows either.",
        );
    }
    write_spared(page, &node.spared);
    for setting in &detail.settings {
        page.text(
            3,
            FAINT,
            &format!(
                "{}: {} from {}",
                setting.name, setting.value, setting.source
            ),
        );
    }
    write_over_limit(page, &[node]);
    write_thresholds(page, node);
}

fn verdict(node: &NodeEvictionPlan, signal: Signal) -> String {
    let Some(threshold) = deciding(node) else {
        return "No threshold is set for this signal, so the kubelet never evicts for it. Under a hard one, this \
                would be the order."
            .to_owned();
    };
    let (name, show) = (
        format!("{} threshold of {}", kind(threshold), threshold.threshold),
        |number| amount(signal, Some(number)),
    );
    let Some(Relief {
        needed,
        reclaimable,
        evictions,
    }) = node.detail.relief
    else {
        let is_alike =
            |it: &&Headroom| it.met == Some(true) && it.signal.measure() == signal.measure();
        let shares_disk = !matches!(signal.measure(), Measure::DiskBytes | Measure::Inodes)
            || node.detail.disk_layout == Some(DiskLayout::OneDisk);
        let mut met = node
            .detail
            .thresholds
            .iter()
            .filter(|it| it.met == Some(true));
        let other = node
            .detail
            .thresholds
            .iter()
            .find(is_alike)
            .filter(|_| shares_disk);
        if let Some(other) = other {
            return format!(
                "The node is under pressure: {} is below its {} threshold of {}, and the kubelet evicts for the same resource. The {name} for {signal} is not met.",
                other.signal,
                kind(other),
                other.threshold
            );
        } else if let Some(other) = met.next() {
            return format!(
                "The {name} is not met, but that of {0} is: see --signal {0}.",
                other.signal
            );
        }
        return match threshold.headroom {
            Some(headroom) => format!(
                "No pressure now: {} is left above the {name}.",
                show(headroom)
            ),
            None => format!("Once the {name} is met, pods go in this order."),
        };
    };
    let end = match evictions {
        Some(pods) => format!("Evicting {} would end the pressure.", count(pods, "pod")),
        None => format!(
            "Evicting every pod would not end the pressure: together they use {}.",
            show(reclaimable)
        ),
    };
    let is_disk = matches!(signal.measure(), Measure::DiskBytes | Measure::Inodes);
    let first = if is_disk {
        " Unused images and dead containers on that disk are removed first."
    } else {
        ""
    };
    format!(
        "The {name} is met, and {} must be freed. {end}{first}",
        show(needed)
    )
}

fn write_ranking(page: &mut Page, node: &NodeEvictionPlan, signal: Signal) {
    if node.phases.is_empty() {
        return page.text(3, PLAIN, "No pod here can be evicted.");
    }
    let doomed = node
        .detail
        .relief
        .map_or(0, |relief| relief.evictions.unwrap_or(usize::MAX));
    let row = |(place, (_, pod)): (usize, (_, &PlannedPod<PodEviction>))| {
        let PodEviction {
            usage,
            request,
            ranked_by,
        } = pod.detail;
        let key = match ranked_by {
            RankKey::NoStatistics => "no figures",
            RankKey::Request if usage.is_none() && request == Some(0) => "no request",
            RankKey::Request if usage > request => "over request",
            RankKey::Request => "in request",
            RankKey::Priority => "priority",
            RankKey::Usage => "usage",
            RankKey::Tie => "tie",
            RankKey::Unknown => "?",
            RankKey::OnlyPod => "",
        };
        let request = request.filter(|it| *it > 0).map_or("-".to_owned(), bytes);
        let (number, priority) = ((place + 1).to_string(), pod.priority.to_string());
        let cells = [
            number,
            pod.pod.to_string(),
            amount(signal, usage),
            request,
            priority,
            grace(pod),
            key.to_owned(),
        ];
        (if place < doomed { BAD } else { PLAIN }, cells)
    };
    let rows = node.pods().enumerate().map(row).collect();
    write_table(
        page,
        [
            ">#",
            "POD",
            ">USAGE",
            ">REQUEST",
            ">PRIORITY",
            "GRACE",
            "PLACED BY",
        ],
        rows,
    );
}

fn write_over_limit(page: &mut Page, nodes: &[&NodeEvictionPlan]) {
    let items = nodes
        .iter()
        .flat_map(|node| &node.detail.over_storage_limit)
        .map(|it| {
            let (usage, limit, grace) =
                (bytes(it.usage), bytes(it.limit), seconds(it.grace_seconds));
            format!(
                "{}: the {} uses {usage} of {limit}; it gets {grace}",
                it.pod, it.scope
            )
        });
    page.list("Evicted now, for their own storage limits", items);
}

fn write_thresholds(page: &mut Page, node: &NodeEvictionPlan) {
    let Some(layout) = node
        .detail
        .disk_layout
        .filter(|_| !node.detail.thresholds.is_empty())
    else {
        return;
    };
    let disks = match layout {
        DiskLayout::OneDisk => "one disk",
        DiskLayout::ImageDisk => "images and writable layers on a disk of their own",
        DiskLayout::SplitImages => "images on a disk of their own",
    };
    page.heading(&format!("Thresholds ({disks})"));
    let row = |it: &Headroom| {
        let wait = if it.hard {
            String::new()
        } else {
            format!(" for {}", seconds(it.wait_seconds))
        };
        let cells = [
            it.signal.to_string(),
            level(it) + &wait,
            amount(it.signal, it.available),
            amount(it.signal, it.headroom),
        ];
        (if it.met == Some(true) { BAD } else { PLAIN }, cells)
    };
    let rows = node
        .detail
        .thresholds
        .iter()
        .filter(|it| it.available.is_some() || it.decides)
        .map(row)
        .collect();
    write_table(
        page,
        ["SIGNAL", "THRESHOLD", ">AVAILABLE", ">HEADROOM"],
        rows,
    );
}
