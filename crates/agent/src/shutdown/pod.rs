//! One pod's stop, from the request to its last status.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::{join_all, maybe_done};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use winddown_cluster::StopOptions;
use winddown_core::{
    model::Pod,
    order::KUBELET_MARGIN_SECONDS,
    plan::{observed::StoppedBy, stopping},
    stop::{Reply, StopMethod, StopStage},
};

use super::{API_TIMEOUT, QUICK_POLL, Run, containers, mounts::Volumes, processes};
use crate::{
    api::{items, statuses},
    cri::{Container, Exit, persist},
    inventory::Found,
};

/// Within the margin that a phase keeps, so that an API that hangs costs no pod its grace.
const API_PATIENCE: Duration = Duration::from_millis(1500);
const KUBELET_PATIENCE: Duration = Duration::from_secs(KUBELET_MARGIN_SECONDS as u64);
/// A kubelet posts the status of its Node every 10 s.
const NODE_STATUS_TIMEOUT: Duration = Duration::from_secs(25);
const NODE_POLL: Duration = Duration::from_millis(500);
const TEARDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// How far the kubelet got with a pod.
enum Handover {
    Ended,
    /// The processes have gone, and the runtime has yet to report these containers as ended.
    Unreaped(Vec<Container>),
    LeftToAgent,
}

pub(super) struct Stop {
    pub run: Arc<Run>,
    pub found: Found,
    pub grace_seconds: i64,
}

impl Stop {
    fn pod(&self) -> &Pod {
        &self.found.pod
    }

    pub async fn carry_out(self, method: StopMethod, report: impl Fn(Reply)) -> Option<()> {
        let (run, pod) = (&*self.run, self.pod());
        let volumes = if pod.spec.has_external_volumes() {
            Volumes::of(pod.kubelet_uid())
        } else {
            Volumes::default()
        };
        let mut unreaped = Vec::new();
        if method == StopMethod::Kubelet {
            match run.unless_cancelled(self.by_kubelet()).await? {
                Handover::Ended => {}
                Handover::Unreaped(containers) => unreaped = containers,
                Handover::LeftToAgent => {
                    report(Reply::StillRuns);
                    return None;
                }
            }
        }
        let _completing = (pod.runs_to_completion() && method == StopMethod::Runtime)
            .then(|| run.completing.count());
        let mut running = Vec::new();
        if method == StopMethod::Runtime {
            run.unless_cancelled(run.fence.hold()).await?;
            running = persist(|| run.runtime.running(Some(pod.kubelet_uid()))).await;
            if !running.is_empty() {
                run.unless_cancelled(self.prevent_false_success()).await?;
            }
        }
        // A kubelet that runs reports on its pods itself.
        let is_withdrawn =
            run.fence.has_paused() || pod.is_replaced_elsewhere() && !pod.runs_to_completion();
        let withdrawal = (is_withdrawn && !running.is_empty())
            .then(|| tokio::spawn(withdraw(self.run.clone(), pod.clone(), self.grace_seconds)));
        let mut stopping = pin!(maybe_done(containers::stop(
            run,
            pod,
            running.clone(),
            self.grace_seconds
        )));
        tokio::select! {
            biased;
            () = &mut stopping => {}
            () = processes::end_of(&run.runtime, pod.kubelet_uid(), &running) => {}
        }
        report(Reply::Reached(StopStage::Exited));
        if run.is_cancelled() && !pod.runs_to_completion() {
            return None;
        }
        let release = async {
            if method == StopMethod::Kubelet {
                self.unmounting(&volumes).await;
            }
            volumes.flush().await;
            report(Reply::Reached(StopStage::Released));
        };
        let record = async {
            stopping.await;
            if !unreaped.is_empty() {
                run.unless_cancelled(self.end_of(&unreaped)).await;
            }
            self.record_end(method).await
        };
        let (exits, ()) = tokio::join!(record, release);
        if let Some(withdrawal) = withdrawal {
            _ = withdrawal.await;
        }
        // A kubelet that runs would only set the network of any other pod up again.
        if run.fence.has_paused() || pod.ends_with_shutdown() {
            tokio::join!(self.tear_down_network(), self.conclude(&exits));
        }
        if method == StopMethod::Kubelet {
            _ = timeout(NODE_STATUS_TIMEOUT, self.release_by_node(&volumes)).await;
        }
        report(Reply::Reached(StopStage::Settled));
        Some(())
    }

    async fn by_kubelet(&self) -> Handover {
        let (run, pod) = (&self.run, self.pod());
        let attempt = async {
            let listing = persist(|| run.runtime.running(Some(pod.kubelet_uid())));
            let (deleted, containers) = if pod.runs_to_completion() {
                // One that has ended before its turn has earned its own status.
                let containers = listing.await;
                if containers.is_empty() {
                    return Handover::Ended;
                }
                (timeout(API_PATIENCE, self.ask_api()).await, containers)
            } else {
                tokio::join!(timeout(API_PATIENCE, self.ask_api()), listing)
            };
            if let Err(why) = deleted.unwrap_or(Err("no answer".to_owned())) {
                run.journal.note(format!(
                    "The agent stopped pods itself, because the API deleted none: {why}."
                ));
                return Handover::LeftToAgent;
            }
            run.journal.tell(pod, StoppedBy::Api);
            let patience =
                Duration::from_secs(self.grace_seconds.unsigned_abs()) + 2 * KUBELET_PATIENCE;
            tokio::select! {
                ended = self.end_of(&containers) => if ended { Handover::Ended } else { Handover::LeftToAgent },
                () = processes::end_of(&run.runtime, pod.kubelet_uid(), &containers) => Handover::Unreaped(containers.clone()),
                () = async { tokio::join!(sleep(patience), self.back_up_kubelet(&containers)).0 } => Handover::LeftToAgent,
            }
        };
        tokio::select! {
            biased;
            () = run.fence.paused() => Handover::LeftToAgent,
            ended = attempt => ended,
        }
    }

    /// A kubelet that sees a Job's pod exit with 0 takes its work for done, unless the pod has failed
    /// before.
    async fn prevent_false_success(&self) {
        let (run, pod) = (&self.run, self.pod());
        let is_at_risk = pod.runs_to_completion() && !pod.is_static() && !run.fence.has_paused();
        if is_at_risk
            && timeout(API_PATIENCE, self.ask_api()).await != Ok(Ok(()))
            && run.fence.fall_back()
        {
            run.journal.note("The kubelet was paused, because the API could not be told that a Job's pod has failed.");
            run.fence.hold().await;
        }
    }

    async fn ask_api(&self) -> Result<(), String> {
        // Or else its replacement could land here.
        self.run.marking.none_left().await;
        let (cluster, pod) = (self.run.api().ok_or("it has been stopped")?, self.pod());
        let deleted = match pod.runs_to_completion() {
            true => statuses::fail(&cluster, pod).await,
            false => {
                cluster
                    .delete(pod, StopOptions::with_grace(self.grace_seconds.max(1)))
                    .await
            }
        };
        deleted.map_err(|fault| {
            fault
                .code
                .map_or(fault.message, |code| format!("it answered {code}"))
        })
    }

    /// False if another container takes the place of one of these.
    async fn end_of(&self, containers: &[Container]) -> bool {
        let (asked, mut running) = (Some(Instant::now()), self.run.running.subscribe());
        while running.changed().await.is_ok() {
            let running = running.borrow();
            let mut own = running
                .containers
                .iter()
                .filter(|it| it.pod_uid() == self.pod().kubelet_uid())
                .peekable();
            if running.asked > asked && own.peek().is_none() {
                return true;
            }
            if running.asked > asked
                && own.any(|it| containers.iter().all(|known| known.id != it.id))
            {
                break;
            }
        }
        false
    }

    /// A kubelet that has lost the API never hears of the deletion, and nothing shows that. A
    /// runtime signals a container only once, so asking it too is harmless where no hook or sidecar
    /// has to go first.
    async fn back_up_kubelet(&self, containers: &[Container]) {
        let (after, grace) = match stopping::has_stages(self.pod()) {
            false => (KUBELET_PATIENCE, self.grace_seconds),
            // A pod that is failed and not deleted gets all of its own grace from the kubelet.
            true if self.pod().runs_to_completion() => {
                (Duration::from_secs(self.grace_seconds.unsigned_abs()), 0)
            }
            true => return,
        };
        sleep(after).await;
        join_all(containers.iter().map(|it| self.run.runtime.stop(it, grace))).await;
    }

    fn has_kubelet(&self) -> bool {
        !self.run.fence.has_paused() && !self.run.is_cancelled()
    }

    async fn unmounting(&self, volumes: &Volumes) {
        while volumes.are_mounted() && self.has_kubelet() {
            sleep(QUICK_POLL).await;
        }
    }

    /// A volume that a dead Node lists as in use is detached only after six minutes.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/controller/volume/attachdetach/reconciler/reconciler.go>
    async fn release_by_node(&self, volumes: &Volumes) -> Option<()> {
        let names = volumes.unused_names();
        while !names.is_empty() && self.has_kubelet() {
            let node: Value = self.run.api()?.node(&self.run.host.node).get().await.ok()?;
            items(&node["status"]["volumesInUse"])
                .iter()
                .find(|it| it.as_str().is_some_and(|it| names.contains(&it)))?;
            sleep(NODE_POLL).await;
        }
        None
    }

    async fn record_end(&self, method: StopMethod) -> Vec<Exit> {
        let (run, pod) = (&self.run, self.pod());
        let exits = persist(|| {
            run.runtime
                .exits(pod.kubelet_uid(), run.journal.start_time())
        })
        .await;
        run.journal.ended(pod, &exits, StoppedBy::Itself);
        // The API may be down, and the kubelet reads the exit code when it is back. A missing one
        // counts as failure.
        if let Some((told, _)) = run.journal.told(pod).filter(|_| {
            method == StopMethod::Runtime && pod.runs_to_completion() && !pod.is_static()
        }) {
            for exit in exits
                .iter()
                .filter(|exit| exit.code == 0 && exit.time >= told)
            {
                if let Err(fault) = run.runtime.remove(&exit.container).await {
                    run.journal.note(format!(
                        "{} may be taken for a success: {fault:#}.",
                        pod.key()
                    ));
                }
            }
        }
        exits
    }

    async fn tear_down_network(&self) {
        let teardown = async {
            for sandbox in self
                .found
                .sandboxes
                .iter()
                .filter(|_| !self.pod().spec.host_network)
            {
                self.run.runtime.stop_sandbox(sandbox).await?;
            }
            anyhow::Ok(())
        };
        if !matches!(timeout(TEARDOWN_TIMEOUT, teardown).await, Ok(Ok(()))) {
            self.run
                .journal
                .note("The network of some pods was not torn down.");
        }
    }

    async fn conclude(&self, exits: &[Exit]) {
        let pod = self.pod();
        // A Job's pod that ended before its turn has earned its own status.
        let finished_itself = pod.runs_to_completion() && self.run.journal.told(pod).is_none();
        let succeeded =
            finished_itself && !exits.is_empty() && exits.iter().all(|exit| exit.code == 0);
        if pod.meta.is_admitted() && (succeeded || !finished_itself) {
            let conclude =
                |cluster| async move { statuses::conclude(&cluster, pod, exits, succeeded).await };
            _ = timeout(
                2 * API_TIMEOUT,
                self.run.try_api("record the end of pods", conclude),
            )
            .await;
        }
    }
}

/// Beside the stop, never before it.
async fn withdraw(run: Arc<Run>, pod: Pod, grace_seconds: i64) {
    let pod = &pod;
    run.marking.none_left().await;
    if pod.meta.is_admitted() && !run.is_cancelled() {
        let withdraw =
            |cluster| async move { statuses::withdraw(&cluster, pod, grace_seconds).await };
        run.try_api("mark pods as stopping", withdraw).await;
    }
}
