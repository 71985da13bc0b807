//! `outages: avoid`: holds an eviction until `winddown_core::surge` lets it go.
//!
//! Whichever replica is asked starts the replacement. All that another needs in order to go on is
//! written on the pod.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use winddown_cluster::{ErrorKind, Trouble, resource_of};
use winddown_core::{
    drainer::Drainer,
    model::{Node, Pod, Release},
    stop::Spec,
    surge::{Advice, Limits, Surroundings},
};
use winddown_input::Kind;

use crate::replica::Controller;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Well within the webhook's time to decide, after which it would let the eviction pass.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(700);

impl Controller {
    /// Why a pod whose turn has come has to stay for now.
    pub async fn hold_for_outage(
        &self,
        pod: &Pod,
        node: &Node,
        spec: &Spec,
    ) -> Result<Option<String>> {
        if !self.options.config.avoids_outages() || spec.is_last_chance(pod, self.clock.now()) {
            return Ok(None);
        }
        ensure!(
            self.cache.can_judge_outages(),
            "the cache of workloads is not current"
        );

        let why = match self.advise(pod, node) {
            Advice::Evict => return Ok(None),
            Advice::EvictWithOutage(words) => {
                self.warn_once(pod, "OutageNotAvoided", words);
                return Ok(None);
            }
            Advice::Wait(why) => why,
            Advice::Release(release) => match self.start_replacement(pod, &release).await {
                Some(why) => why,
                None => return Ok(None),
            },
            Advice::Keep(why, release) => {
                if let Some(release) = release {
                    _ = self.put_back(pod, &release, &why).await;
                }
                why
            }
        };
        Ok(Some(format!(
            "{} is held to avoid an outage: {why}",
            pod.key()
        )))
    }

    /// Why the pod stays. `None` if the controller is not allowed to release it.
    async fn start_replacement(&self, pod: &Pod, release: &Release) -> Option<String> {
        let cluster = self.cluster.with_timeout(RELEASE_TIMEOUT);
        let Err(error) = cluster.release(pod, release).await else {
            let message = "Taken out of its ReplicaSet, so that its replacement starts first";
            self.events.normal(
                &resource_of(Kind::Pod),
                &pod.meta,
                "ReplacementStarted",
                message.into(),
            );
            return Some("its replacement is starting".into());
        };
        self.guard.lock().forget(pod);
        let words = format!("cannot start the replacement first: {error}");
        if error.kind == ErrorKind::Transient {
            return Some(words);
        }
        self.warn_once(pod, "OutageNotAvoided", words);
        None
    }

    fn advise(&self, pod: &Pod, node: &Node) -> Advice {
        let snapshot = self.cache.snapshot_around(pod);
        let is_drained = |name: &str| name == node.name() || self.is_drained(name);
        let around = Surroundings {
            limits: &Limits::new(&snapshot),
            pods: &Vec::from_iter(&snapshot.pods),
            workload: snapshot.workload_of(pod),
            is_exposed: &|other| is_drained(&other.node),
            may_gain_nodes: !node.provider_id.is_empty()
                || Drainer::of(node) != Some(Drainer::Kubectl),
        };
        self.guard.lock().advise(pod, &around, self.clock.now())
    }

    fn is_drained(&self, node: &str) -> bool {
        self.cache
            .node(node)
            .is_some_and(|it| Drainer::of(&it).is_some())
    }

    fn warn_once(&self, pod: &Pod, reason: &str, message: String) {
        let key = winddown_core::model::format_text!("{reason}/{}", pod.meta.uid);
        if self
            .drains
            .lock()
            .get_mut(&pod.node)
            .is_none_or(|it| it.reported.insert(key))
        {
            self.events
                .warning(&resource_of(Kind::Pod), &pod.meta, reason, message);
        }
    }

    async fn put_back(&self, pod: &Pod, release: &Release, why: &str) -> Result<()> {
        self.cluster.undo_release(pod, release).await?;
        self.guard.lock().forget(pod);
        let message = format!("Back in its ReplicaSet: {why}");
        self.events.warning(
            &resource_of(Kind::Pod),
            &pod.meta,
            "ReplacementAbandoned",
            message,
        );
        Ok(())
    }
}

/// The leader undoes each release whose drain has ended, or has stopped asking.
pub async fn put_back_abandoned(controller: Arc<Controller>) {
    let mut trouble = Trouble::with("put a pod back in its ReplicaSet");
    while controller.options.config.avoids_outages() {
        tokio::time::sleep(LOOK_EVERY).await;
        controller.guard.lock().tidy(controller.clock.now());
        if !controller.election.leads() || !controller.cache.can_judge_outages() {
            continue;
        }
        let released = controller.cache.pods.read().released();
        for pod in &released {
            let (deployment, is_drained) = (
                controller.cache.deployment_of(pod),
                controller.is_drained(&pod.node),
            );
            let abandoned = controller.guard.lock().abandoned(
                pod,
                deployment.as_deref(),
                is_drained,
                controller.clock.now(),
            );
            if let Some(release) = abandoned {
                trouble.note(
                    controller
                        .put_back(pod, &release, "its drain has ended")
                        .await,
                );
            }
        }
    }
    std::future::pending().await
}
