//! `roll`, with a command that takes 5 s.

use futures::future::BoxFuture;
use tokio::time::sleep;
use winddown_core::{
    plan::drain::RollRequest,
    roll::{NodeChoice, RollOutcome, RollRecord},
};

use super::*;
use crate::roll::{Command, Roll, RollEnd, RollError};

type Effect = dyn Fn(&Api, &str) -> Result<(), String> + Sync;

struct Pool {
    api: Api,
    text: &'static str,
    effect: Box<Effect>,
    /// The nodes for which the command was begun.
    ran: Mutex<Vec<String>>,
    request: DrainRequest,
    choice: NodeChoice,
    expects_reboot: bool,
}

impl Command for Pool {
    fn text(&self) -> &str {
        self.text
    }

    fn run<'a>(&'a self, node: &'a str, _: Duration) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let holds = |pod: &Value| {
                pod["spec"]["nodeName"] == node && pod["metadata"]["name"] != "daemon"
            };
            assert!(self.is_cordoned(node) && !self.api.all("pods").iter().any(holds));
            self.ran.lock().push(node.into());
            sleep(Duration::from_secs(5)).await;
            (self.effect)(&self.api, node)
        })
    }
}

impl Pool {
    async fn of(nodes: usize, concurrency: usize) -> Self {
        let names = Vec::from_iter((0..nodes).map(|at| format!("n{at}")));
        let workloads = [
            deployment("one", 1),
            at_least(1, "one"),
            deployment("web", 2),
            budget("web", 1),
        ];
        let api = Api::with(names.iter().map(|it| named_node(it)).chain(workloads));
        api.run_controllers().await;
        let options = DrainOptions {
            outages: OutagePolicy::Avoid,
            ignore_daemonsets: true,
            concurrency,
            ..DrainOptions::default()
        };
        let request = DrainRequest::of_roll(
            options,
            RollRequest {
                exec_seconds: 5,
                is_proven: false,
            },
        );
        Self {
            api,
            text: "patch",
            effect: Box::new(|_, _| Ok(())),
            ran: Mutex::default(),
            request,
            choice: NodeChoice::Names(names),
            expects_reboot: false,
        }
    }

    async fn with<T>(&self, work: impl AsyncFnOnce(&Roll) -> T) -> T {
        let preflight = Preflight {
            cluster: &self.api.cluster(),
            request: &self.request,
            operators: &[],
            ignore_blockers: false,
            progress: &|_| {},
        };
        let minute = Duration::from_secs(60);
        work(&Roll {
            preflight,
            clock: self.api.clock(),
            choice: &self.choice,
            command: self,
            expects_reboot: self.expects_reboot,
            exec_timeout: minute,
            node_timeout: 3 * minute,
            recovery_timeout: minute,
            page_size: 500,
            stall_after: minute,
            report: &|_| {},
        })
        .await
    }

    async fn try_roll(&self, seconds: u64) -> Result<RollEnd, RollError> {
        self.with(async |roll| roll.run(sleep(Duration::from_secs(seconds))).await)
            .await
    }

    async fn roll_for(&self, seconds: u64) -> RollRecord {
        match self.try_roll(seconds).await.unwrap() {
            RollEnd::Ran(record) => *record,
            RollEnd::Refused(plan) => panic!("{:?}", plan.answer.blockers),
        }
    }

    /// Each node's outcome and reason.
    async fn roll(&self) -> String {
        let record = self.roll_for(10_000).await;
        let nodes = record.nodes.iter().map(|it| {
            format!(
                "{} {} {}",
                it.name,
                it.detail.outcome.words(),
                it.detail.reason
            )
        });
        Vec::from_iter(nodes.map(|it| it.trim().to_owned())).join(", ") + &record.answer.reason
    }

    fn is_cordoned(&self, node: &str) -> bool {
        self.api.get("nodes", node).unwrap()["spec"]["unschedulable"] == true
    }

    fn ran(&self) -> String {
        self.ran.lock().join(" ")
    }

    #[track_caller]
    fn assert_clean(&self) {
        assert!(self.api.fewest_ready("one", 1) > 0 && self.api.fewest_ready("web", 2) > 0);
        assert!(
            self.api
                .all("nodes")
                .iter()
                .all(|it| it["spec"]["unschedulable"] != true)
        );
        assert_nothing_is_left(&self.api);
    }
}

fn set_status(api: &Api, node: &str, ready: &str, boot: &str) {
    let status =
        json!({"conditions": [{"type": "Ready", "status": ready}], "nodeInfo": {"bootID": boot}});
    api.merge("nodes", node, json!({"status": status}));
}

#[tokio::test(start_paused = true)]
async fn the_first_node_goes_alone_and_one_that_was_cordoned_stays_so() {
    let pool = Pool::of(6, 3).await;
    pool.api.cordon("n5");
    let record = pool.roll_for(10_000).await;
    let waves = Vec::from_iter(record.nodes.iter().map(|it| it.detail.wave.unwrap()));
    assert_eq!(
        (record.answer.outcome, waves),
        (RollOutcome::Rolled, vec![1, 2, 2, 2, 3, 3])
    );
    assert_eq!(
        json!(record.answer.workloads[1]),
        json!({"workload": "Deployment/default/web", "readyBefore": 2, "fewestReady": 1})
    );
    assert!(pool.is_cordoned("n5") && record.answer.outages.is_empty());
    pool.api
        .merge("nodes", "n5", json!({"spec": {"unschedulable": null}}));
    pool.assert_clean();
}

#[tokio::test(start_paused = true)]
async fn after_a_kill_at_any_write_the_same_command_finishes_or_abort_undoes() {
    for moment in 0.. {
        let pool = Pool::of(3, 2).await;
        if !kill_at(&pool.api, moment, pool.try_roll(10_000)).await {
            return assert!(moment > 60);
        }
        let has_run = |it: &Value| {
            ["returning", "recovering", "done"]
                .iter()
                .any(|stage| it.to_string().contains(stage))
        };
        let nodes = pool.api.all("nodes");
        let finished = Vec::from_iter(
            nodes
                .iter()
                .filter(|it| has_run(it))
                .map(|it| it["metadata"]["name"].as_str().unwrap()),
        );
        let (is_marked, before) = (
            json!(nodes).to_string().contains("winddown/roll"),
            pool.ran.lock().len(),
        );
        if !is_marked && before > 0 {
            // It had made its last write.
            assert_eq!(before, 3);
        } else if moment % 3 == 0 && is_marked {
            pool.with(async |roll| roll.abort().await.unwrap()).await;
            sleep(Duration::from_secs(5)).await;
        } else {
            let (killed_at, record) = (pool.api.now(), pool.roll_for(10_000).await);
            assert_eq!(
                record.answer.outcome,
                RollOutcome::Rolled,
                "{moment}: {:?}",
                record.nodes
            );
            assert!(record.answer.start_time.duration_since(killed_at).as_secs() < 10);
            assert!(
                ["n0", "n1", "n2"].iter().all(|it| pool.ran().contains(it)),
                "{moment}"
            );
            assert!(
                pool.ran.lock()[before..]
                    .iter()
                    .all(|it| !finished.contains(&&**it)),
                "{moment}"
            );
        }
        pool.assert_clean();
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_command_stops_the_roll_after_its_wave_and_is_run_again_on_resuming() {
    let mut pool = Pool::of(5, 2).await;
    pool.effect = Box::new(|_, node| {
        if node == "n1" {
            Err("failed".into())
        } else {
            Ok(())
        }
    });
    assert_eq!(
        pool.roll().await,
        "n0 rolled, n1 failed the command failed, n3 rolled, n2 not started, n4 not started"
    );
    assert!(pool.is_cordoned("n1") && !pool.is_cordoned("n3"));
    assert!(
        !json!(pool.api.all("nodes"))
            .to_string()
            .contains("PreferNoSchedule")
    );
    pool.effect = Box::new(|_, _| Ok(()));
    pool.roll().await;
    assert_eq!(pool.ran().matches("n1").count(), 2);
    assert_eq!(pool.ran.lock().len(), 6);
    pool.assert_clean();
}

#[tokio::test(start_paused = true)]
async fn a_second_roll_of_any_of_the_nodes_is_refused() {
    let pool = Pool::of(3, 1).await;
    let (api, request) = (pool.api.clone(), pool.request.clone());
    let other = Pool {
        api,
        request,
        choice: NodeChoice::Names(vec!["n2".into()]),
        ..Pool::of(1, 1).await
    };
    let later = async {
        sleep(Duration::from_secs(1)).await;
        other.try_roll(10_000).await
    };
    let (one, two, three) = tokio::join!(pool.try_roll(10_000), pool.try_roll(10_000), later);
    assert!(matches!(three, Err(RollError::Busy(_))) && one.is_ok() != two.is_ok());
    assert_eq!(pool.ran(), "n0 n1 n2");
    pool.assert_clean();
}

#[tokio::test(start_paused = true)]
async fn a_node_is_back_once_it_has_a_new_boot_id_and_it_and_its_daemons_are_ready() {
    let mut pool = Pool::of(2, 1).await;
    pool.expects_reboot = true;
    assert!(
        pool.roll().await.starts_with(
            "n0 failed it did not come back: still waiting for a new boot ID after 3m"
        )
    );
    set_status(&pool.api, "n0", "False", "second");
    assert!(pool.roll().await.contains("the node to be Ready"));
    set_status(&pool.api, "n0", "True", "second");
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "daemon", "controller": true});
    pool.api
        .put(object("apps/v1", "DaemonSet", "daemon", true, json!({})));
    let daemon = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": "n0"}});
    pool.api.put(merged(
        merged(pod("daemon", 0, 1), daemon.clone()),
        json!({"status": {"conditions": null}}),
    ));
    assert!(pool.roll().await.contains("default/daemon to be Ready"));
    pool.api.put(merged(pod("daemon", 0, 1), daemon));
    pool.effect = Box::new(|api, node| {
        set_status(api, node, "True", "second");
        Ok(())
    });
    assert_eq!(
        (pool.roll().await, pool.ran()),
        ("n0 rolled, n1 rolled".into(), "n0 n1".into())
    );
    pool.assert_clean();
}

#[tokio::test(start_paused = true)]
async fn nodes_that_the_command_replaces_are_gone_and_their_successors_are_not_rolled() {
    let mut pool = Pool::of(3, 1).await;
    pool.choice = NodeChoice::Labels("!other".parse().unwrap());
    pool.effect = Box::new(|api, node| {
        api.remove("nodes", node);
        api.put(merged(
            named_node(&format!("new-{node}")),
            json!({"metadata": {"creationTimestamp": api.now()}}),
        ));
        Ok(())
    });
    assert_eq!(
        pool.roll_for(8).await.answer.outcome,
        RollOutcome::Interrupted
    );
    let api = pool.api.clone();
    let last_is_gone = async move {
        while api.get("nodes", "n2").is_some() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    pool.with(async |roll| roll.run(last_is_gone).await.unwrap())
        .await;
    // The second run has removed the last of the old nodes.
    assert_eq!(pool.ran(), "n0 n1 n2");
    assert_eq!(
        (pool.roll().await, pool.ran()),
        (String::new(), "n0 n1 n2".into())
    );
    pool.assert_clean();
}

#[tokio::test(start_paused = true)]
async fn marks_that_are_all_done_hold_only_for_their_own_command() {
    for (text, ran) in [("patch", "n0 n1"), ("upgrade", "n0 n1 n0")] {
        let mut pool = Pool::of(2, 1).await;
        pool.effect = Box::new(|_, node| {
            if node == "n1" {
                Err("failed".into())
            } else {
                Ok(())
            }
        });
        pool.roll().await;
        pool.api.remove("nodes", "n1");
        pool.api.put(named_node("spare"));
        (pool.text, pool.choice) = (text, NodeChoice::Names(vec!["n0".into()]));
        pool.roll().await;
        assert_eq!(pool.ran(), ran);
        pool.assert_clean();
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_loses_its_mark_or_a_static_pod_stops_the_roll() {
    let mut pool = Pool::of(2, 1).await;
    let etcd = annotated(pod("daemon", 0, 1), "kubernetes.io/config.mirror", "hash");
    pool.api
        .put(merged(etcd, json!({"spec": {"nodeName": "n0"}})));
    pool.effect = Box::new(|api, _| {
        api.merge("pods", "daemon", json!({"status": {"conditions": null}}));
        Ok(())
    });
    assert!(pool.roll().await.contains("default/daemon to be Ready"));
    pool.api.remove("pods", "daemon");
    pool.effect = Box::new(|api, node| {
        api.merge("nodes", node, json!({"metadata": {"annotations": null}}));
        Ok(())
    });
    assert!(
        pool.roll()
            .await
            .contains("n1 failed something has removed its annotation")
    );
}

#[tokio::test(start_paused = true)]
async fn a_roll_whose_watches_never_start_gives_up() {
    let pool = Pool::of(2, 1).await;
    pool.api.script(|call| {
        call.is("watch", "daemonsets")
            .then_some(Fault::Refuse(500, "broken"))
    });
    let end = pool.try_roll(10_000).await;
    assert!(matches!(end, Err(RollError::Api("watch the cluster", _))));
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_does_not_recover_stops_the_roll_and_one_that_is_scaled_down_does_not() {
    let pool = Pool::of(3, 1).await;
    pool.api.put(annotated(deployment("web", 2), CRASHES, ""));
    let outcome = pool.roll().await;
    assert!(
        outcome.contains(
            "did not recover: still waiting for Deployment/default/web (1 of 2 pods Ready"
        ),
        "{outcome}"
    );
    assert!(pool.is_cordoned(pool.ran.lock().last().unwrap()));
    pool.api.put(deployment("web", 1));
    assert!(!pool.roll().await.contains("failed"));
    pool.assert_clean();
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_api_at_any_second_is_ridden_out() {
    for second in (5..36).step_by(2) {
        let pool = Pool::of(3, 1).await;
        let outage = async {
            pool.api.at(second).await;
            pool.api.script(|_| Some(Fault::Refuse(503, "down")));
            pool.api.at(second + 50).await;
            pool.api.script(|_| Some(Fault::Refuse(403, "starting")));
            pool.api.at(second + 51).await;
            pool.api.script(|_| None);
        };
        let (outcome, ()) = tokio::join!(pool.roll(), outage);
        assert_eq!(
            (&*outcome, &*pool.ran()),
            ("n0 rolled, n1 rolled, n2 rolled", "n0 n1 n2"),
            "{second}"
        );
        pool.assert_clean();
    }
}
