//! Answers requests.

use std::{convert::Infallible, time::Duration};

use axum::body::Body;
use futures::{StreamExt, stream};
use http::{Request, Response};
use serde_json::{Value, json};
use tokio::time::sleep;
use winddown_core::model::Timestamp;

use crate::{Api, Call, Fault, merged, store::Key};

type Answer = Result<Value, Value>;

fn failure(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "message": message})
}

/// A pod here has one owner, so a strategic patch of its owners comes down to the new one.
fn patched(object: Value, mut patch: Value) -> Value {
    if let Some(Value::Array(owners)) = patch.pointer_mut("/metadata/ownerReferences") {
        owners.retain(|it| it["$patch"].is_null());
    }
    merged(object, patch)
}

async fn read_call(request: Request<kube::client::Body>) -> Call {
    let (head, body) = request.into_parts();
    let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let query: Vec<_> = query.into_owned().collect();
    let path: Vec<&str> = head.uri.path().split('/').collect();
    let (namespace, rest) = match &path[if path[1] == "api" { 3 } else { 4 }..] {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        rest => ("", rest),
    };
    let name = rest.get(1).copied().unwrap_or_default();
    let verb = match head.method.as_str() {
        "GET" if query.iter().any(|(key, _)| key == "watch") => "watch",
        "GET" if name.is_empty() => "list",
        "GET" => "get",
        "POST" => "create",
        "PUT" => "update",
        "PATCH" => "patch",
        _ => "delete",
    };
    let resource: Vec<&str> = rest.iter().step_by(2).copied().collect();
    Call {
        verb,
        resource: resource.join("/"),
        namespace: namespace.into(),
        name: name.into(),
        query,
        body: serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default(),
    }
}

impl Api {
    pub(crate) async fn serve(&self, request: Request<kube::client::Body>) -> Response<Body> {
        let call = read_call(request).await;
        self.0.calls.lock().push(call.clone());
        let fault = self.0.script.lock()(&call);
        match fault {
            Some(Fault::Delay(seconds)) => sleep(Duration::from_secs(seconds)).await,
            Some(Fault::Silence) => std::future::pending().await,
            _ => {}
        }
        let answer = match fault {
            Some(Fault::Refuse(code, message)) => Err(failure(code, message)),
            _ if call.verb == "watch" => return Response::new(self.watch(call)),
            _ => self.answer(&call),
        };
        if let Some(Fault::LoseAnswer) = fault {
            return std::future::pending().await;
        }
        let (code, object) = match answer {
            Ok(object) => (200, object),
            Err(status) => (status["code"].as_u64().unwrap() as u16, status),
        };
        let response = Response::builder().status(code);
        response.body(object.to_string().into()).unwrap()
    }

    fn watch(&self, call: Call) -> Body {
        let number = |name| call.parameter(name).and_then(|it| it.parse().ok());
        let since: usize = number("resourceVersion").unwrap_or(0);
        let lasts = Duration::from_secs(number("timeoutSeconds").unwrap_or(300) as u64);
        let mut changed = self.0.store.lock().changed.subscribe();
        changed.mark_changed();
        let first = (self.clone(), call, changed, since);
        let lines = stream::unfold(first, async |(api, call, mut changed, since)| {
            changed.changed().await.ok()?;
            let (lines, reached) = api.0.store.lock().changes(&call, since);
            Some((lines, (api, call, changed, reached)))
        });
        let lines = lines.filter(|it| std::future::ready(!it.is_empty()));
        Body::from_stream(lines.take_until(sleep(lasts)).map(Ok::<_, Infallible>))
    }

    fn answer(&self, call: &Call) -> Answer {
        let key = Key::asked_by(call);
        let stored = self.0.store.lock().get(&key).cloned();
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        let is_apply = call.parameter("force").is_some();
        let written = match (call.verb, &*call.resource, stored) {
            ("list", ..) => return Ok(self.0.store.lock().list(call)),
            ("create", "events", _) => return Ok(call.body.clone()),
            ("get", _, Some(object)) => return Ok(object),
            ("create", "pods/eviction", Some(pod)) => {
                return self.stop(call, &call.body["deleteOptions"], pod);
            }
            ("delete", "pods", Some(pod)) => return self.stop(call, &call.body, pod),
            ("delete", _, Some(object)) => {
                self.0.store.lock().remove(&key);
                return Ok(object);
            }
            ("update", _, Some(old)) if version(&old) != version(&call.body) => {
                return Err(failure(409, "the object has been modified"));
            }
            ("update", ..) => call.body.clone(),
            ("patch", _, Some(old))
                if ![Value::Null, version(&old)].contains(&version(&call.body)) =>
            {
                return Err(failure(409, "the object has been modified"));
            }
            ("patch", _, Some(object)) => patched(object, call.body.clone()),
            ("patch", _, None) if is_apply => call.body.clone(),
            _ => return Err(failure(404, "not found")),
        };
        match call.parameter("dryRun") {
            Some(_) => Ok(written),
            None => Ok(self.0.store.lock().put(key, written)),
        }
    }

    /// The eviction handler or a delete, and then the kubelet.
    fn stop(&self, call: &Call, options: &Value, pod: Value) -> Answer {
        let uid = &options["preconditions"]["uid"];
        if !uid.is_null() && *uid != pod["metadata"]["uid"] {
            return Err(failure(409, "the UID in the precondition does not match"));
        } else if !pod["metadata"]["deletionTimestamp"].is_null() {
            return Ok(pod);
        }
        let is_dry_run = !options["dryRun"].is_null();
        if call.verb == "create" {
            self.spend_budget(&pod, is_dry_run)?;
        }
        if is_dry_run {
            return Ok(pod);
        }
        let own = pod["spec"]["terminationGracePeriodSeconds"].as_i64();
        let grace = options["gracePeriodSeconds"].as_i64().or(own).unwrap_or(30);
        let age = self.0.began.elapsed().as_secs() as i64;
        let due = Timestamp::from_second(Timestamp::now().as_second() + age + grace).unwrap();
        let marks = json!({"deletionTimestamp": due, "deletionGracePeriodSeconds": grace});
        self.note_stop(&call.name, grace);
        self.put(merged(pod.clone(), json!({"metadata": marks})));
        let (api, key) = (self.clone(), Key::of(&pod));
        if pod["metadata"]["finalizers"].is_null() {
            tokio::spawn(async move {
                sleep(Duration::from_secs(grace.unsigned_abs())).await;
                api.0.store.lock().remove(&key);
            });
        }
        Ok(pod)
    }

    /// The test gives the allowance back, unless it runs [`Api::run_controllers`].
    fn spend_budget(&self, pod: &Value, is_dry_run: bool) -> Result<(), Value> {
        let selects = |budget: &&Value| {
            budget["spec"]["selector"]["matchLabels"]["app"] == pod["metadata"]["labels"]["app"]
        };
        let store = self.0.store.lock();
        let Some(budget) = store.all("poddisruptionbudgets").find(selects).cloned() else {
            return Ok(());
        };
        drop(store);
        let allowed = budget["status"]["disruptionsAllowed"].as_i64().unwrap_or(0);
        if allowed == 0 {
            let cause = json!({"reason": "DisruptionBudget", "message": "The disruption budget allows nothing"});
            let details = json!({"details": {"causes": [cause]}});
            return Err(merged(failure(429, "Cannot evict pod"), details));
        } else if !is_dry_run {
            let spent = json!({"status": {"disruptionsAllowed": allowed - 1}});
            self.put(merged(budget, spent));
        }
        Ok(())
    }
}
