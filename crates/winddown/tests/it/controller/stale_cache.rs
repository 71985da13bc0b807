//! A watch that lags cannot be had on the testbed, so here a mock plays the API server.

use std::{fs, future::pending, net::TcpListener, thread};

use axum::{
    Router,
    http::{StatusCode, Uri},
};
use serde_json::{Value, json};

use super::stage::Replica;

/// Its watches stay silent. Only a direct read shows that `marked` is cordoned, and a read of
/// `slow` never ends.
async fn answer(uri: Uri) -> (StatusCode, String) {
    let node = |name: &str, cordoned| json!({"metadata": {"name": name}, "spec": {"unschedulable": cordoned}});
    let pod = |node: &str, priority: i32| {
        let name = format!("{priority}-{node}");
        let metadata = json!({"namespace": "default", "name": name, "uid": format!("{node}{}", priority.signum())});
        json!({"metadata": metadata, "spec": {"nodeName": node, "priority": priority}})
    };
    let list = |items: Vec<Value>| json!({"metadata": {"resourceVersion": "1"}, "items": items});
    let object = match uri.path() {
        _ if uri
            .query()
            .is_some_and(|query| query.contains("watch=true")) =>
        {
            pending().await
        }
        "/api/v1/nodes" => list(vec![node("marked", false), node("slow", false)]),
        "/api/v1/pods" => list(
            ["marked", "slow"]
                .iter()
                .flat_map(|it| [pod(it, 0), pod(it, 2_000_000_000)])
                .collect(),
        ),
        "/api/v1/nodes/marked" => node("marked", true),
        "/api/v1/nodes/slow" => pending().await,
        path if path.ends_with("/winddown-controller") => json!({}),
        _ => {
            return (
                StatusCode::NOT_FOUND,
                json!({"status": "Failure", "code": 404}).to_string(),
            );
        }
    };
    (StatusCode::OK, object.to_string())
}

#[test]
fn a_mark_that_the_cache_lacks_still_holds_a_pod_and_a_slow_read_holds_none() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let kubeconfig = json!({
        "current-context": "mock",
        "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
    });
    runtime.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();

    let ports = [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|it| it.local_addr().unwrap().port());
    let replica = Replica::on_loopback(&folder.path().join("kubeconfig"), ports);
    let is_ready = |_| {
        thread::sleep(std::time::Duration::from_millis(100));
        replica.status("readyz").is_some()
    };
    assert!((0..600).any(is_ready));
    let review = |pod: &str| {
        let body = json!({"request": {"uid": "1", "namespace": "default", "name": pod}});
        serde_json::from_str::<Value>(&replica.post(&body.to_string()).1).unwrap()["response"]
            .take()
    };
    assert_eq!(review("2000000000-marked")["status"]["code"], 429);
    let unsure = review("2000000000-slow");
    assert!(
        unsure["allowed"] == true
            && unsure["warnings"][0]
                .as_str()
                .unwrap()
                .contains("slow to answer")
    );
    // A pod of the first phase needs no read.
    assert_eq!(review("0-slow"), json!({"uid": "1", "allowed": true}));
}
