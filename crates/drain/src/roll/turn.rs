//! One node's turn: cordon, drain, run the command, wait, uncordon, and wait for its workloads.

use std::time::Duration;

use futures::FutureExt;
use tokio::{
    sync::Barrier,
    time::{Instant, sleep},
};
use winddown_cluster::{ApiError, Election};
use winddown_core::{
    model::{Millis, Node, duration::GoDuration},
    plan::NodePlan,
    roll::{
        NodeRoll, ROLL_ANNOTATION, RollMark, RollOutcome, RollStage, RollStep, RolledNode, Seen,
        TimeSpan,
    },
    stop::{Cordon, RunOutcome},
};

use super::{
    marks::{Advanced, Marks},
    setup::{Roll, RollEvent},
};
use crate::{
    live::Live,
    requests::Shared,
    setup::{Drain, Interrupt},
};

/// What is awaited has to hold for this long, since the watches of nodes and pods are not in step.
const SETTLE: Duration = Duration::from_millis(200);
/// A kubelet that has just started reports its node before its pods.
const SETTLE_AFTER_BOOT: Duration = Duration::from_secs(2);

/// What the nodes of a wave share.
pub(super) struct Wave<'a> {
    pub roll: &'a Roll<'a>,
    pub drain: &'a Drain<'a>,
    pub shared: &'a Shared<'a>,
    pub live: &'a Live,
    pub marks: Marks<'a>,
    pub lock: &'a Election,
    pub interrupt: Interrupt<'static>,
    /// No drain begins before all of the wave are cordoned, or a replacement could land on one.
    pub cordoned: &'a Barrier,
    /// Of the whole run.
    pub start: Millis,
}

pub(super) struct Turn<'a> {
    wave: &'a Wave<'a>,
    node: &'a Node,
    mark: RollMark,
    is_gone: bool,
    pub record: RolledNode,
}

enum Halt {
    Failed(String),
    Interrupted,
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        Self::Failed(format!("cannot change the Node: {error}"))
    }
}

fn in_words(limit: Duration) -> GoDuration {
    GoDuration::from_seconds(limit.as_secs() as i64)
}

impl<'a> Turn<'a> {
    pub fn new(wave: &'a Wave<'a>, node: &'a Node, detail: NodeRoll) -> Self {
        let (name, phases, spared) = (node.meta.name.clone(), Vec::new(), Vec::new());
        Self {
            wave,
            node,
            mark: RollMark::default(),
            is_gone: false,
            record: NodePlan {
                name,
                detail,
                phases,
                spared,
            },
        }
    }

    /// Until the node takes pods again.
    pub async fn maintain(&mut self) {
        if let Err(halt) = self.run_stages().await {
            self.end(Err(halt));
        }
    }

    /// Only once all nodes of the wave are back, since a pod may be waiting for one of them.
    pub async fn finish(&mut self, may_blame: bool) {
        if self.record.detail.outcome == RollOutcome::NotStarted {
            let (began, recovered) = (
                self.begin_step(RollStage::Recovering),
                self.recover(may_blame).await,
            );
            self.end_step(RollStage::Recovering, began);
            self.end(recovered);
        }
    }

    fn end(&mut self, result: Result<(), Halt>) {
        let detail = &mut self.record.detail;
        (detail.outcome, detail.reason) = match result {
            Ok(()) if self.is_gone => (RollOutcome::Gone, String::new()),
            Ok(()) => (RollOutcome::Rolled, String::new()),
            Err(Halt::Failed(why)) => (RollOutcome::Failed, why),
            Err(Halt::Interrupted) => (
                RollOutcome::Interrupted,
                format!("interrupted while {}", self.mark.stage.words()),
            ),
        };
        (self.wave.roll.report)(RollEvent::Ended(&self.record));
    }

    async fn run_stages(&mut self) -> Result<(), Halt> {
        let Wave { roll, drain, .. } = self.wave;
        let begun = self
            .advance(|node, mark| mark.begin(node, drain.snapshot, roll.expects_reboot))
            .await;
        self.wave.cordoned.wait().await;
        begun?;
        while !self.is_gone && self.mark.stage < RollStage::Recovering {
            let (stage, began) = (self.mark.stage, self.begin_step(self.mark.stage));
            let result = match stage {
                RollStage::Running => self.run_command().await,
                RollStage::Returning => self.await_node().await,
                _ => self.drain().await,
            };
            self.end_step(stage, began);
            result?;
        }
        Ok(())
    }

    fn begin_step(&self, stage: RollStage) -> Millis {
        (self.wave.roll.report)(RollEvent::Stage(self.node.name(), stage));
        self.wave.roll.clock.now()
    }

    fn end_step(&mut self, stage: RollStage, began: Millis) {
        let span = TimeSpan::between(
            began - self.wave.start,
            self.wave.roll.clock.now() - self.wave.start,
        );
        self.record.detail.steps.push(RollStep { stage, span });
    }

    /// After an interrupt, a write gets only a short time.
    async fn advance(&mut self, next: impl Fn(&Node, RollMark) -> RollMark) -> Result<(), Halt> {
        let Wave {
            marks, interrupt, ..
        } = self.wave;
        let too_late = interrupt
            .clone()
            .then(|()| sleep(marks.in_haste().patience));
        tokio::select! {
            written = marks.advance(self.node, next) => match written? {
                Advanced::To(mark) => self.mark = mark,
                Advanced::Gone => self.is_gone = true,
                Advanced::Unmarked => return Err(Halt::Failed(format!(
                    "something has removed its annotation {ROLL_ANNOTATION}; check the node, and uncordon it"
                ))),
            },
            () = too_late => return Err(Halt::Interrupted),
        }
        Ok(())
    }

    async fn drain(&mut self) -> Result<(), Halt> {
        let Wave {
            drain,
            shared,
            interrupt,
            lock,
            ..
        } = self.wave;
        let drained = crate::node::drain(
            drain,
            self.node.name(),
            Cordon::Cordoned,
            shared,
            interrupt.clone(),
        )
        .await;
        (self.record.phases, self.record.spared) = (drained.phases, drained.spared);
        match drained.detail.outcome {
            RunOutcome::Drained => {}
            RunOutcome::Interrupted => return Err(Halt::Interrupted),
            _ => return Err(Halt::Failed(drained.detail.reason)),
        }
        // After an outage of the API, another run may have taken over.
        let limit = self.wave.roll.node_timeout;
        self.wait(limit, Duration::ZERO, |_, _| {
            (!lock.leads()).then(|| "the roll's Lease".into())
        })
        .await?;
        self.advance(|node, mark| RollMark {
            boot_id: node.boot_id.clone(),
            ..mark.at(RollStage::Running)
        })
        .await
    }

    /// An interrupt does not end it: half an upgrade is worse than the wait.
    async fn run_command(&mut self) -> Result<(), Halt> {
        let roll = self.wave.roll;
        let explain = self.wave.interrupt.clone().then(|()| {
            let words = format!(
                "{}: letting the command finish; a second signal exits at once",
                self.node.name()
            );
            (roll.report)(RollEvent::Warning(&words));
            std::future::pending()
        });
        let ran = tokio::select! {
            ran = roll.command.run(self.node.name(), roll.exec_timeout) => ran,
            never = explain => never,
        };
        let stage = if ran.is_ok() {
            RollStage::Returning
        } else {
            RollStage::Draining
        };
        let written = self.advance(|_, mark| mark.at(stage)).await;
        ran.map_err(|how| Halt::Failed(format!("the command {how}")))
            .and(written)
    }

    async fn await_node(&mut self) -> Result<(), Halt> {
        let Wave { roll, live, .. } = self.wave;
        let fresh = || {
            live.nodes
                .read()
                .get(self.node.name())
                .filter(|it| it.meta.uid == self.node.meta.uid)
                .cloned()
        };
        let settle = if roll.expects_reboot {
            SETTLE_AFTER_BOOT
        } else {
            SETTLE
        };
        let waited = self.wait(roll.node_timeout, settle, |seen, _| {
            let node = fresh()?;
            // Once the watch shows the last write, it shows all that the command did before.
            match RollMark::of(&node).is_some_and(|it| it.stage < RollStage::Returning) {
                true => Some("news of the node".into()),
                false => self.mark.awaited_of_node(&node, seen, roll.expects_reboot),
            }
        });
        match waited.await {
            Ok(()) => self.advance(|_, mark| mark.at(RollStage::Recovering)).await,
            Err(Halt::Failed(why)) => {
                // Unless the node reboots after all, a resumed roll runs the command again.
                if roll.expects_reboot && fresh().is_some_and(|it| !self.mark.has_rebooted(&it)) {
                    _ = self.advance(|_, mark| mark.at(RollStage::Running)).await;
                }
                Err(Halt::Failed(format!("it did not come back: {why}")))
            }
            interrupted => interrupted,
        }
    }

    async fn recover(&mut self, may_blame: bool) -> Result<(), Halt> {
        let Wave { roll, drain, .. } = self.wave;
        let limit = if self.is_gone {
            roll.node_timeout
        } else {
            roll.recovery_timeout
        };
        let waited = self.wait(limit, SETTLE, |seen, waited| {
            let placements = self
                .is_gone
                .then(|| seen.awaited_placements(drain.snapshot))
                .flatten();
            placements.or_else(|| self.mark.awaited_of_workloads(seen, waited))
        });
        match waited.await {
            Ok(()) if self.is_gone => Ok(()),
            Ok(()) => self.advance(|_, mark| mark.at(RollStage::Done)).await,
            Err(Halt::Failed(why)) => {
                // The command may have broken it, so it takes no more pods.
                if may_blame {
                    _ = self.advance(|_, mark| mark.at(RollStage::Returning)).await;
                }
                Err(Halt::Failed(format!(
                    "its workloads did not recover: {why}"
                )))
            }
            interrupted => interrupted,
        }
    }

    async fn wait(
        &self,
        limit: Duration,
        settle: Duration,
        awaited: impl Fn(&Seen, Millis) -> Option<String>,
    ) -> Result<(), Halt> {
        let (
            Wave {
                live,
                roll,
                interrupt,
                ..
            },
            began,
        ) = (self.wave, Instant::now());
        let (mut told, mut is_settling) = (String::new(), false);
        loop {
            if interrupt.clone().now_or_never().is_some() {
                return Err(Halt::Interrupted);
            }
            let change = live.next_change();
            let what = match live.is_current() {
                Ok(true) => {
                    live.with_seen(|seen| awaited(seen, began.elapsed().as_millis() as Millis))
                }
                _ => Some("the API server".into()),
            };
            let Some(what) = what else {
                if std::mem::replace(&mut is_settling, true) {
                    return Ok(());
                }
                sleep(settle).await;
                continue;
            };
            is_settling = false;
            if began.elapsed() >= limit {
                return Err(Halt::Failed(format!(
                    "still waiting for {what} after {}",
                    in_words(limit)
                )));
            } else if what != told {
                (roll.report)(RollEvent::Awaiting(self.node.name(), &what));
                told = what;
            }
            change.await;
        }
    }
}
