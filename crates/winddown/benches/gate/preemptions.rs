//! The scheduler's requests to the extender, one after the other, as the scheduler sends them.

use std::time::Instant;

use serde_json::{Map, Value, json};

use crate::{
    cluster,
    program::{Program, client, summarise},
};

const CANDIDATES: usize = 500;
const REQUESTS: usize = 300;

pub fn measure(Program { url, .. }: &Program, nodes: usize) {
    let (client, mut random) = (client(), fastrand::Rng::with_seed(1));
    let open = Vec::from_iter((0..nodes).filter(|it| !it.is_multiple_of(10)));
    let (mut answers, mut floors) = (Vec::new(), Vec::new());
    for turn in 0..REQUESTS {
        // It needs five of a node's pods to go.
        let container = json!({"name": "main", "resources": {"requests": {"cpu": "29500m"}}});
        let name = format!("urgent-{turn}");
        let pod = json!({
            "metadata": {"namespace": "default", "name": name, "uid": name},
            "spec": {"priority": 100_000, "containers": [container]},
        });
        let offer = |&node: &usize| {
            let on_node = (0..cluster::PODS_PER_NODE).map(|place| place * nodes + node);
            let victims = on_node
                .filter(|it| cluster::priority(*it, nodes) == 0)
                .take(5);
            let victims = Vec::from_iter(victims.map(|it| json!({"UID": cluster::uid(it)})));
            (
                cluster::node_name(node),
                json!({"Pods": victims, "NumPDBViolations": 0}),
            )
        };
        let offers = Map::from_iter(
            random
                .choose_multiple(&open, CANDIDATES)
                .into_iter()
                .map(offer),
        );
        let body = json!({"Pod": pod, "NodeNameToMetaVictims": offers}).to_string();

        let began = Instant::now();
        let answer = client
            .post(format!("{url}/preempt"))
            .send(&body)
            .unwrap()
            .body_mut()
            .read_to_string()
            .unwrap();
        answers.push(began.elapsed());
        let chosen =
            serde_json::from_str::<Value>(&answer).unwrap()["NodeNameToMetaVictims"].take();
        assert_eq!(chosen.as_object().unwrap().len(), 1, "{answer:.300}");

        let began = Instant::now();
        drop(
            client
                .get(format!("{url}/healthz"))
                .call()
                .unwrap()
                .body_mut()
                .read_to_string(),
        );
        floors.push(began.elapsed());
    }
    println!("{REQUESTS} requests with {CANDIDATES} candidate nodes (goal: p99 under 50 ms)");
    summarise("answer", answers);
    summarise("floor", floors);
}
