//! Reviews for random pods arrive over TLS at a steady rate. Each is timed from the moment at which
//! it was due, so a stall counts against all that it delays. The floor is `/healthz`, asked in the
//! same way between the reviews.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    cluster,
    program::{Program, client, summarise},
};

const PER_SECOND: u32 = 200;
const CONNECTIONS: u32 = 8;

pub fn measure(Program { url, .. }: &Program, pods: usize, seconds: u32) {
    let (mut reviews, mut floors) = (Vec::new(), Vec::new());
    let start = Instant::now() + Duration::from_millis(500);
    thread::scope(|scope| {
        let lanes: Vec<_> = (0..CONNECTIONS)
            .map(|lane| scope.spawn(move || load(url, lane, pods, start, seconds)))
            .collect();
        lanes
            .into_iter()
            .flat_map(|lane| lane.join().unwrap())
            .for_each(|(review, floor)| {
                reviews.push(review);
                floors.push(floor);
            });
    });
    println!("{} reviews at {PER_SECOND} a second", reviews.len());
    let (review, floor) = (summarise("review", reviews), summarise("floor", floors));
    println!(
        "p99 of a review is {:.1} times the floor's",
        review.div_duration_f64(floor)
    );
}

/// One connection's share: the time of each review, and of the floor's request after it.
fn load(
    url: &str,
    lane: u32,
    pods: usize,
    start: Instant,
    seconds: u32,
) -> Vec<(Duration, Duration)> {
    let (client, mut random) = (client(), fastrand::Rng::with_seed(lane.into()));
    let health = || {
        drop(
            client
                .get(format!("{url}/healthz"))
                .call()
                .unwrap()
                .body_mut()
                .read_to_string(),
        )
    };
    health();
    let gap = Duration::from_secs(1) / PER_SECOND;
    let timed = |due: Instant, request: &dyn Fn()| {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        request();
        due.elapsed()
    };
    let turn = |number: u32| {
        let (namespace, name) = cluster::pod_name(random.usize(..pods));
        let object = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name}});
        let request = json!({"uid": number.to_string(), "namespace": namespace, "name": name, "object": object});
        let body =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
        let review = || {
            drop(
                client
                    .post(url)
                    .send(&body)
                    .unwrap()
                    .body_mut()
                    .read_to_string(),
            )
        };
        let due = start + gap * number;
        (
            timed(due, &review),
            timed(due + gap * (CONNECTIONS - 1) / 2, &health),
        )
    };
    (lane..seconds * PER_SECOND)
        .step_by(CONNECTIONS as usize)
        .map(turn)
        .collect()
}
