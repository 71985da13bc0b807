//! Endless watches that yield the model's types.

use std::{borrow::Cow, sync::Arc};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api, Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use winddown_core::{
    model::{Node, Pod, Workload},
    stop::ErrorKind,
};
use winddown_input::Kind;

use crate::{ApiError, Backoff, Cluster, client::decode, resource_of};

/// A drain is waited for, so a watch does not back off for long.
const LONGEST_PAUSE_SECONDS: i64 = 2;
/// Each watch is renewed this often, which bounds how long a connection that died in silence goes
/// unnoticed.
const RENEWAL_SECONDS: u32 = 60;

#[derive(Debug)]
pub enum Change<T> {
    /// All that there is: at the start, and again after a gap.
    Listed(Vec<T>),
    Changed(T),
    Removed(T),
    /// The watch tries again by itself. Without the right to `watch`, it lists again each time.
    Lost(ApiError),
}

pub type Changes<T> = BoxStream<'static, Change<T>>;

/// Which objects of a kind to watch. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub field_selector: Option<String>,
    /// For lists; the default is 500, and 0 turns paging off.
    pub page_size: Option<u32>,
}

impl Scope {
    pub fn pods_on(node: &str) -> Self {
        Self {
            field_selector: Some(format!("spec.nodeName={node}")),
            ..Self::default()
        }
    }

    /// A role that lists `resourceNames` allows only such a watch.
    pub fn named(namespace: Option<&str>, name: &str) -> Self {
        let field_selector = Some(format!("metadata.name={name}"));
        Self {
            namespace: namespace.map(Into::into),
            field_selector,
            page_size: None,
        }
    }
}

impl Cluster {
    pub fn watch_pods(&self, scope: &Scope) -> Changes<Pod> {
        let converter = Arc::clone(&self.converter);
        self.watch_with(&resource_of(Kind::Pod), scope, move |json| {
            converter.pod(json).map_err(ApiError::unanswered)
        })
    }

    pub fn watch_nodes(&self) -> Changes<Node> {
        let converter = Arc::clone(&self.converter);
        self.watch_with(&resource_of(Kind::Node), &Scope::default(), move |json| {
            converter.node(json).map_err(ApiError::unanswered)
        })
    }

    pub fn watch_workloads(&self, kind: Kind) -> Changes<Workload> {
        let converter = Arc::clone(&self.converter);
        self.watch_with(&resource_of(kind), &Scope::default(), move |json| {
            converter.workload(kind, json).map_err(ApiError::unanswered)
        })
    }

    /// For the types of the model that have the API's own shape, such as `Budget`.
    pub fn watch<T: de::DeserializeOwned + Send + 'static>(
        &self,
        kind: Kind,
        scope: &Scope,
    ) -> Changes<T> {
        self.watch_with(&resource_of(kind), scope, decode)
    }

    /// Each object is converted as it arrives, so a long list is never held as JSON.
    pub fn watch_with<T: Send + 'static>(
        &self,
        resource: &ApiResource,
        scope: &Scope,
        convert: impl Fn(&str) -> Result<T, ApiError> + Send + 'static,
    ) -> Changes<T> {
        let api: Api<Wire> = match &scope.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        };
        let mut config = watcher::Config::default().timeout(RENEWAL_SECONDS);
        config.field_selector.clone_from(&scope.field_selector);
        config.page_size = scope
            .page_size
            .or(config.page_size)
            .filter(|size| *size > 0);

        let mut listed = Vec::new();
        let change = move |event| match event {
            Ok(Event::Init) => {
                listed.clear();
                None
            }
            Ok(Event::InitApply(Wire { json, .. })) => convert(json.get())
                .map(|object| listed.push(object))
                .err()
                .map(Change::Lost),
            Ok(Event::InitDone) => Some(Change::Listed(std::mem::take(&mut listed))),
            Ok(Event::Apply(Wire { json, .. })) => {
                Some(convert(json.get()).map_or_else(Change::Lost, Change::Changed))
            }
            Ok(Event::Delete(Wire { json, .. })) => {
                Some(convert(json.get()).map_or_else(Change::Lost, Change::Removed))
            }
            // An expired position is routine, and a new list follows.
            Err(ApiError {
                code: Some(410), ..
            }) => None,
            Err(fault) => Some(Change::Lost(fault)),
        };
        events(api, config)
            .map(change)
            .filter_map(std::future::ready)
            .boxed()
    }
}

/// kube's watcher, with a pause after each failure. Only a watch that delivers ends the backoff: a
/// list can work while the watch keeps failing.
fn events(
    api: Api<Wire>,
    config: watcher::Config,
) -> BoxStream<'static, Result<Event<Wire>, ApiError>> {
    let start = move || watcher::watcher(api.clone(), config.clone()).boxed();
    let first = (
        start(),
        start,
        Backoff::up_to_seconds(LONGEST_PAUSE_SECONDS),
        false,
    );
    let events = stream::unfold(
        first,
        |(mut events, start, mut backoff, has_failed)| async move {
            if has_failed {
                backoff.wait().await;
            }
            let event = events.next().await?.map_err(fault_of);
            match &event {
                Ok(Event::Apply(_) | Event::Delete(_)) => backoff.failures = 0,
                Err(ApiError {
                    kind: ErrorKind::Forbidden | ErrorKind::NotFound,
                    ..
                }) => events = start(),
                _ => {}
            }
            let has_failed = event.is_err();
            Some((event, (events, start, backoff, has_failed)))
        },
    );
    events.boxed()
}

fn fault_of(error: watcher::Error) -> ApiError {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => ApiError::from(&*status),
        NoResourceVersion => ApiError::unanswered(error),
    }
}

/// An object as its JSON, with the little that the watcher reads.
#[derive(Clone, Debug)]
struct Wire {
    meta: ObjectMeta,
    json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Wire {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Position,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Position {
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Object { metadata } = serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        Ok(Self {
            meta: ObjectMeta {
                resource_version: metadata.resource_version,
                ..ObjectMeta::default()
            },
            json,
        })
    }
}

impl Resource for Wire {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
