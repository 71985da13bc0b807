//! Which nodes belong to a roll that may have begun already.

use std::collections::BTreeSet;

use super::mark::{RollMark, RollStage};
use crate::{
    model::{Node, Selector, Text, Timestamp, bare_node_name, format_text},
    wording::{NotFound, some_of},
};

/// The nodes that a command names.
#[derive(Clone, Debug)]
pub enum NodeChoice {
    Names(Vec<String>),
    Labels(Selector),
}

#[derive(Debug, thiserror::Error)]
pub enum BadChoice {
    #[error(transparent)]
    NotFound(#[from] NotFound),
    #[error("no node matches the selector {0}")]
    NoMatch(String),
    #[error(
        "{0} belong to different rolls that are unfinished; resume each, or end them with --abort"
    )]
    SeveralRolls(String),
}

pub struct Members {
    /// That of a node which is waiting.
    pub mark: RollMark,
    pub is_resumed: bool,
    /// In their order, after those that are under way.
    pub to_roll: Vec<Text>,
    pub done: Vec<Text>,
    /// They were chosen, but are newer than the roll, as the successor of a replaced node is.
    pub newcomers: Vec<Text>,
    /// Newcomers that are marked as done, so that the roll outlives the last of its own nodes.
    pub witnesses: Vec<Text>,
    /// The checksums of the commands with which its finished nodes were rolled.
    commands: Vec<u16>,
    /// Unfinished nodes of the same roll that were not chosen this time.
    pub left_out: Vec<Text>,
}

impl NodeChoice {
    fn selector(&self) -> Option<String> {
        match self {
            Self::Labels(selector) => Some(selector.to_string()),
            Self::Names(_) => None,
        }
    }

    /// A named node may be missing once the roll has begun, since the command may have removed it.
    pub fn among<'a>(&self, nodes: &[&'a Node]) -> Result<Vec<&'a Node>, BadChoice> {
        let names = match self {
            Self::Names(names) => names,
            Self::Labels(selector) => {
                let was_chosen = |node: &Node| {
                    RollMark::of(node).is_some_and(|it| it.selector == self.selector())
                };
                let chosen = nodes
                    .iter()
                    .filter(|it| selector.matches(&it.meta.labels) || was_chosen(it));
                let chosen: Vec<_> = chosen.copied().collect();
                return if chosen.is_empty() {
                    Err(BadChoice::NoMatch(selector.to_string()))
                } else {
                    Ok(chosen)
                };
            }
        };
        let (mut chosen, mut missing, mut seen) = (Vec::new(), None, BTreeSet::new());
        for name in names
            .iter()
            .map(|it| bare_node_name(it))
            .filter(|it| seen.insert(*it))
        {
            match nodes.binary_search_by(|it| it.name().cmp(name)) {
                Ok(at) => chosen.push(nodes[at]),
                Err(_) => missing = missing.or(Some(name)),
            }
        }
        match missing.filter(|_| chosen.iter().all(|it| RollMark::of(it).is_none())) {
            Some(name) => {
                Err(NotFound::among("node", name, nodes.iter().map(|it| it.name())).into())
            }
            None => Ok(chosen),
        }
    }
}

impl Members {
    /// `nodes` are all of the cluster's, sorted by name.
    pub fn of(choice: &NodeChoice, nodes: &[&Node], now: Timestamp) -> Result<Self, BadChoice> {
        let chosen: Vec<_> = choice
            .among(nodes)?
            .into_iter()
            .map(|it| (it, RollMark::of(it)))
            .collect();
        let mut marked = chosen
            .iter()
            .filter_map(|(node, mark)| Some((node.name(), mark.as_ref()?)));
        let first = marked.next();
        if let Some((one, other)) =
            first.and_then(|first| Some((first, marked.find(|it| it.1.id != first.1.id)?)))
        {
            return Err(BadChoice::SeveralRolls(some_of([one.0, other.0])));
        }
        let fresh = || RollMark {
            id: id_of(chosen.iter().map(|it| it.0.name())),
            began: now,
            selector: choice.selector(),
            ..RollMark::default()
        };
        let mark = first.map_or_else(fresh, |it| it.1.at(RollStage::Waiting));
        let stage_of = |node: &Node| {
            RollMark::of(node)
                .filter(|it| it.id == mark.id)
                .map(|it| it.stage)
        };
        let (done, unfinished): (Vec<&Node>, Vec<&Node>) =
            (nodes.iter().filter(|it| stage_of(it).is_some()))
                .partition(|it| stage_of(it) == Some(RollStage::Done));
        let commands = done
            .iter()
            .filter_map(|it| Some(RollMark::of(it)?.command))
            .collect();
        let (done, witnesses): (Vec<&Node>, Vec<&Node>) =
            done.iter().partition(|it| !mark.is_older_than(it));
        // With nothing unfinished, a node without a mark has had it removed.
        let joins =
            |node: &Node| first.is_none() || !unfinished.is_empty() && !mark.is_older_than(node);
        let open = chosen
            .iter()
            .filter(|it| stage_of(it.0) != Some(RollStage::Done));
        let (mut to_roll, newcomers): (Vec<&Node>, Vec<&Node>) = open
            .map(|it| it.0)
            .partition(|it| stage_of(it).is_some() || joins(it));
        to_roll.sort_by_cached_key(|it| !stage_of(it).is_some_and(RollStage::is_under_way));
        let names = |nodes: &[&Node]| Vec::from_iter(nodes.iter().map(|it| it.meta.name.clone()));
        let (to_roll, mut left_out) = (names(&to_roll), names(&unfinished));
        left_out.retain(|it| !to_roll.contains(it));
        Ok(Self {
            is_resumed: first.is_some(),
            to_roll,
            done: names(&done),
            newcomers: names(&newcomers),
            witnesses: names(&witnesses),
            commands,
            left_out,
            mark,
        })
    }

    /// Whether only the marks are left of a roll that did something else.
    pub fn is_over_for(&self, command: &str) -> bool {
        let is_over = self.is_resumed && self.to_roll.is_empty() && self.left_out.is_empty();
        is_over && !self.commands.contains(&checksum(command))
    }

    /// A newcomer to mark, if the roll has no witness. `nodes` are sorted by name.
    pub fn new_witness<'a>(&self, choice: &NodeChoice, nodes: &[&'a Node]) -> Option<&'a Node> {
        let mut newer = choice.among(nodes).ok()?;
        newer.retain(|it| self.mark.is_older_than(it));
        newer
            .first()
            .copied()
            .filter(|_| newer.iter().all(|it| RollMark::of(it).is_none()))
    }
}

/// The same for the same nodes, so that two rolls which begin together ask for one Lease.
fn id_of<'a>(names: impl Iterator<Item = &'a str>) -> Text {
    format_text!("{:016x}", names.map(hash).fold(0, u64::wrapping_add))
}

/// See [`RollMark::command`].
pub fn checksum(command: &str) -> u16 {
    (hash(command) % 65_521) as u16
}

fn hash(text: &str) -> u64 {
    text.bytes().fold(0, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
