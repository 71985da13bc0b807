//! The flags that `drain`, `roll` and their plans share. kubectl's keep their spelling, `--force=true`
//! included.

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use winddown_core::{
    drainer::{DrainOptions, PHASES_FLAG},
    model::{Node, Selector, Snapshot, duration::GoDuration},
    order::Bands,
    roll::NodeChoice,
    surge::OutagePolicy,
};

use crate::{settings::SettingsFlag, switch::Switch};

#[derive(clap::Args)]
pub struct DrainFlags {
    /// The nodes to drain, in this order
    #[arg(
        value_name = "NODE",
        required_unless_present = "selector",
        conflicts_with = "selector"
    )]
    pub nodes: Vec<String>,
    /// Drain the nodes with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<Selector>,
    /// Take only the pods with these labels
    #[arg(long, value_name = "SELECTOR")]
    pod_selector: Option<Selector>,
    /// Take pods that have no controller too
    #[arg(long, switch = ())]
    force: bool,
    /// Leave the pods of DaemonSets, instead of refusing the drain
    #[arg(long, switch = ())]
    ignore_daemonsets: bool,
    /// Take pods with an emptyDir too, whose data is then lost
    #[arg(long, alias = "delete-local-data", switch = ())]
    delete_emptydir_data: bool,
    /// The grace of every pod; if negative, its own
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    grace_period: i64,
    /// Give up on a node after this long; 0 is never
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = not_negative)]
    timeout: GoDuration,
    /// Delete pods instead of evicting them, which passes every disruption budget
    #[arg(long, switch = ())]
    disable_eviction: bool,
    /// Do not wait for a pod that is this long past its deletion; 0 is always wait
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 0,
        allow_negative_numbers = true
    )]
    skip_wait_for_delete_timeout: i64,
    /// Each node's deadline; grace is shortened to fit it
    #[arg(long, value_name = "DURATION")]
    termination_grace_period: Option<GoDuration>,
    /// The last part of that deadline, kept for critical pods
    #[arg(long, value_name = "DURATION")]
    termination_grace_period_critical_pods: Option<GoDuration>,
    /// Phases by lowest priority, each with its longest grace [default: ordinary pods, then
    /// critical ones]
    #[arg(long, value_name = "PRIORITY:SECONDS,...", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| Bands::parse(text, PHASES_FLAG))]
    priority_phases: Option<Bands>,
    /// Delete a refused pod, past its budget, at the last moment at which its grace fits
    #[arg(long, switch = ())]
    delete_at_deadline: bool,
    /// Whether to start a replacement first where an eviction would leave no Ready pod: `avoid`
    /// names what it cannot prevent, and `refuse` stops at it [default: allow; for a roll, avoid]
    #[arg(long, value_name = "POLICY", value_parser = outages_parser())]
    outages: Option<OutagePolicy>,
    /// How long a replacement may take to become Ready [default: its Deployment's
    /// progressDeadlineSeconds, else 10m]
    #[arg(long, value_name = "DURATION", value_parser = positive)]
    ready_timeout: Option<GoDuration>,
    /// How many nodes to drain at a time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    concurrency: usize,
    /// Take the verdict for unknown if any assumption could change it; `drain` then refuses
    #[arg(long, switch = ())]
    pub strict: bool,
    #[command(flatten)]
    pub settings: SettingsFlag,
}

fn not_negative(text: &str) -> Result<GoDuration> {
    let duration: GoDuration = text.parse()?;
    if duration < GoDuration::ZERO {
        bail!("it must not be negative");
    }
    Ok(duration)
}

pub fn positive(text: &str) -> Result<GoDuration> {
    let duration: GoDuration = text.parse()?;
    if duration <= GoDuration::ZERO {
        bail!("it must be positive");
    }
    Ok(duration)
}

fn outages_parser() -> impl TypedValueParser<Value = OutagePolicy> {
    PossibleValuesParser::new(["allow", "avoid", "refuse"])
        .try_map(|name| serde_json::from_value(name.into()))
}

impl DrainFlags {
    /// A roll brings a node's DaemonSet pods back, so it always leaves them.
    pub fn roll_options(&self) -> Result<DrainOptions> {
        Ok(DrainOptions {
            ignore_daemonsets: true,
            outages: self.outages.unwrap_or(OutagePolicy::Avoid),
            ..self.options()?
        })
    }

    pub fn choice(&self) -> NodeChoice {
        let names = || NodeChoice::Names(self.nodes.clone());
        self.selector.clone().map_or_else(names, NodeChoice::Labels)
    }

    pub fn options(&self) -> Result<DrainOptions> {
        let options = DrainOptions {
            pod_selector: self.pod_selector.clone(),
            force: self.force,
            ignore_daemonsets: self.ignore_daemonsets,
            delete_emptydir_data: self.delete_emptydir_data,
            grace_period: Some(self.grace_period).filter(|seconds| *seconds >= 0),
            timeout: self.timeout,
            disable_eviction: self.disable_eviction,
            skip_wait_for_delete_timeout: self.skip_wait_for_delete_timeout,
            termination_grace_period: self.termination_grace_period.unwrap_or_default(),
            termination_grace_period_critical_pods: self
                .termination_grace_period_critical_pods
                .unwrap_or_default(),
            priority_phases: self.priority_phases.clone(),
            delete_at_deadline: self.delete_at_deadline,
            concurrency: self.concurrency,
            outages: self.outages.unwrap_or_default(),
            ready_timeout: self.ready_timeout.unwrap_or_default(),
            ..DrainOptions::default()
        };
        options.validate()?;
        // `-l "$UNSET"` must not drain the whole cluster.
        if self.selector.as_ref().is_some_and(Selector::is_empty) {
            bail!("the selector is empty; name the nodes, or give labels that select them");
        }
        Ok(options)
    }

    /// Never empty.
    pub fn select_nodes<'a>(&self, snapshot: &'a Snapshot) -> Result<Vec<&'a Node>> {
        let Some(selector) = &self.selector else {
            return Ok(snapshot.select_nodes(&self.nodes)?);
        };
        let nodes: Vec<&Node> = snapshot
            .nodes
            .iter()
            .filter(|node| selector.matches(&node.meta.labels))
            .collect();
        if nodes.is_empty() {
            bail!("no node matches the selector {selector}");
        }
        Ok(nodes)
    }
}
