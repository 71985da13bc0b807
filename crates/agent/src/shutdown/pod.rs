//! One pod's stop, from the request to its last status.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::{join_all, maybe_done};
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
    api::statuses,
    cri::{Container, Exit, persist},
    inventory::Found,
};

/// Within the margin that a phase keeps, so that an API that hangs costs no pod its grace.
const API_PATIENCE: Duration = Duration::from_millis(1500);
const KUBELET_PATIENCE: Duration = Duration::from_secs(KUBELET_MARGIN_SECONDS as u64);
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
        let _completing = pod.runs_to_completion().then(|| run.completing.count());
        let mut running = Vec::new();
        if method == StopMethod::Runtime {
            run.unless_cancelled(run.fence.hold()).await?;
            running = persist(|| run.runtime.running(Some(pod.kubelet_uid()))).await;
        }
        let withdrawal = (!running.is_empty())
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
            self.record_end().await
        };
        let (exits, ()) = tokio::join!(record, release);
        if let Some(withdrawal) = withdrawal {
            _ = withdrawal.await;
        }
        tokio::join!(self.tear_down_network(), self.conclude(&exits));
        report(Reply::Reached(StopStage::Settled));
        Some(())
    }

    async fn by_kubelet(&self) -> Handover {
        let (run, pod) = (&self.run, self.pod());
        let attempt = async {
            let listing = persist(|| run.runtime.running(Some(pod.kubelet_uid())));
            let (deleted, containers) = tokio::join!(timeout(API_PATIENCE, self.delete()), listing);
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
            () = run.fence.raised() => Handover::LeftToAgent,
            ended = attempt => ended,
        }
    }

    async fn delete(&self) -> Result<(), String> {
        // Or else its replacement could land here.
        self.run.marking.none_left().await;
        let options = StopOptions::with_grace(self.grace_seconds.max(1));
        let deleted = self
            .run
            .api()
            .ok_or("it has been stopped")?
            .delete(self.pod(), options)
            .await;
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
        if !stopping::has_stages(self.pod()) {
            sleep(KUBELET_PATIENCE).await;
            join_all(
                containers
                    .iter()
                    .map(|it| self.run.runtime.stop(it, self.grace_seconds)),
            )
            .await;
        }
    }

    async fn unmounting(&self, volumes: &Volumes) {
        while volumes.are_mounted() && !self.run.fence.is_raised() && !self.run.is_cancelled() {
            sleep(QUICK_POLL).await;
        }
    }

    async fn record_end(&self) -> Vec<Exit> {
        let (run, pod) = (&self.run, self.pod());
        let exits = persist(|| {
            run.runtime
                .exits(pod.kubelet_uid(), run.journal.start_time())
        })
        .await;
        run.journal.ended(pod, &exits, StoppedBy::Itself);
        // The API may be down, and the kubelet reads the exit code when it is back. A missing one
        // counts as failure.
        if let Some((told, _)) = run
            .journal
            .told(pod)
            .filter(|_| pod.runs_to_completion() && !pod.is_static())
        {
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
