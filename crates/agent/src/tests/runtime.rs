//! A container runtime in memory. Each pod has one container, which uses all of its grace, whether
//! the scripted kubelet or the agent stops it.

use std::{collections::BTreeMap, time::Duration};

use http::{Request, Response};
use prost::Message;
use tokio::time::{Instant, sleep_until};
use tonic::{Status, body::Body, server::Grpc};
use tonic_prost::ProstCodec;
use winddown_scripted::Api;

use crate::cri::{POD_NAME, POD_NAMESPACE, POD_UID, Runtime, Transport, messages::*};

/// A pod's name is also the ID of its sandbox and of its container.
#[derive(Clone)]
pub struct FakeRuntime {
    pub api: Api,
    pub pods: Vec<String>,
}

impl FakeRuntime {
    pub fn connect(self) -> Runtime {
        Runtime::over(Transport::new(tower::service_fn(move |request| {
            let runtime = self.clone();
            async move { Ok(runtime.serve(request).await) }
        })))
    }

    fn end_of(&self, pod: &str) -> Option<Instant> {
        let (at, stop) = self.api.stop_of(pod)?;
        Some(at + Duration::from_secs(stop.grace.unsigned_abs()))
    }

    fn running(&self) -> impl Iterator<Item = (String, BTreeMap<String, String>)> {
        let runs = |pod: &&String| self.end_of(pod).is_none_or(|end| Instant::now() < end);
        self.pods.iter().filter(runs).map(|pod| {
            let labels = [
                (POD_NAME.into(), pod.clone()),
                (POD_NAMESPACE.into(), "default".into()),
                (POD_UID.into(), format!("uid-{pod}")),
            ];
            (pod.clone(), labels.into())
        })
    }

    fn sandboxes(&self) -> Sandboxes {
        let items = self.running().map(|(id, labels)| Sandbox {
            id,
            labels,
            ..Sandbox::default()
        });
        Sandboxes {
            items: items.collect(),
        }
    }

    fn containers(&self, request: ListContainers) -> Containers {
        let wanted = request.filter.unwrap_or_default().label_selector;
        let items = self
            .running()
            .filter(|(_, labels)| wanted.iter().all(|(key, value)| labels[key] == *value))
            .map(|(id, labels)| Container {
                sandbox_id: id.clone(),
                id,
                labels,
                ..Container::default()
            });
        Containers {
            items: items.collect(),
        }
    }

    async fn stop(&self, request: StopContainer) -> Empty {
        self.api.note_stop(&request.id, request.timeout_seconds);
        sleep_until(self.end_of(&request.id).unwrap()).await;
        Empty {}
    }

    async fn serve(&self, request: Request<Body>) -> Response<Body> {
        match request.uri().path().rsplit('/').next().unwrap() {
            "ListPodSandbox" => reply(request, |Empty {}| async { self.sandboxes() }).await,
            "ListContainers" => reply(request, |it| async { self.containers(it) }).await,
            "StopContainer" => reply(request, |it| self.stop(it)).await,
            _ => reply(request, |Empty {}| async { Empty {} }).await,
        }
    }
}

async fn reply<
    In: Message + Default + 'static,
    Out: Message + 'static,
    Work: Future<Output = Out>,
>(
    request: Request<Body>,
    answer: impl Fn(In) -> Work,
) -> Response<Body> {
    let service = tower::service_fn(|request: tonic::Request<In>| {
        let work = answer(request.into_inner());
        async { Ok::<_, Status>(tonic::Response::new(work.await)) }
    });
    Grpc::new(ProstCodec::default())
        .unary(service, request)
        .await
}
