//! Keeps the Secret, the webhook's configuration and the served certificate in step.
//!
//! A renewal leaves no gap: the leader registers a bundle that trusts the old certificate and the
//! new, and a replica serves the new one only after it has seen that bundle registered.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::{Value, json};
use tracing::info;
use winddown_cluster::Trouble;

use crate::{certificate::Certificate, objects::webhook_kind, options::NAME, replica::Controller};

/// The API server wants three parts. The last is reserved, so the name is nobody's domain.
pub const WEBHOOK_NAME: &str = "eviction-gate.winddown.internal";
/// Without it, AKS rewrites a webhook so that it sees nothing in kube-system.
///
/// Upstream: <https://github.com/Azure/AKS/issues/1771>
const AKS_EXEMPTION: &str = "admissions.enforcer/disabled";
const SERVICE_PATH: &str = "/evictions";
/// How long each eviction waits for a replica that has hung.
const TIMEOUT_SECONDS: u32 = 3;
const CHECK_EVERY: Duration = Duration::from_secs(3);
const GLANCE_EVERY: Duration = Duration::from_millis(100);

pub async fn maintain(controller: Arc<Controller>) {
    let mut trouble = Trouble::with("keep the certificate and the webhook current");
    let mut may_create = true;
    loop {
        let leads = controller.election.leads();
        trouble.note(align(&controller, leads, &mut may_create).await);
        let pause = if controller.served.current().is_some() {
            CHECK_EVERY
        } else {
            CHECK_EVERY / 6
        };
        let elected = async {
            while leads || !controller.election.leads() {
                tokio::time::sleep(GLANCE_EVERY).await;
            }
        };
        _ = tokio::time::timeout(pause, elected).await;
    }
}

async fn align(controller: &Controller, leads: bool, may_create: &mut bool) -> Result<()> {
    let kind = webhook_kind(controller.options.is_mutating);
    let object = controller.cluster.object(&kind, "", NAME);
    let registered: Option<Value> = object.find().await?;
    // An uninstall removes the webhook a moment before the right to put it back, so a missing one
    // waits a round.
    let may_write = std::mem::replace(may_create, registered.is_none()) || registered.is_some();
    let Some(certificate) = certificate(controller, leads).await? else {
        return Ok(());
    };
    let wanted = webhook(controller, &certificate);
    let webhooks = registered
        .as_ref()
        .map_or(&Value::Null, |it| &it["webhooks"]);
    let is_trusted = webhooks[0]["clientConfig"]["caBundle"] == wanted["clientConfig"]["caBundle"];
    if is_trusted || controller.served.current().is_none() {
        controller.served.switch_to(certificate);
    }
    let is_registered = wanted
        .as_object()
        .into_iter()
        .flatten()
        .all(|(key, value)| webhooks[0][key] == *value);
    let is_exempt = registered
        .as_ref()
        .is_some_and(|it| it["metadata"]["annotations"][AKS_EXEMPTION] == "true");
    if leads && may_write && !(is_registered && is_exempt) {
        let metadata = json!({"annotations": {AKS_EXEMPTION: "true"}});
        object
            .apply(
                NAME,
                json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "webhooks": [wanted]}),
            )
            .await?;
        *may_create = false;
        info!("registered the webhook");
    }
    Ok(())
}

/// The Secret's certificate, which the leader first renews if it is due. `None` while there is none
/// to be had.
async fn certificate(controller: &Controller, leads: bool) -> Result<Option<Arc<Certificate>>> {
    if let Some(name) = &controller.options.certificate_secret {
        let secret = controller
            .object::<Secret>(name)
            .find()
            .await?
            .context("it does not exist");
        let certificate = secret.and_then(|secret| Certificate::read(&secret));
        return Ok(Some(Arc::new(certificate.with_context(|| {
            format!("Secret {}/{name}", controller.namespace)
        })?)));
    }
    let host = match &controller.options.webhook_url {
        Some(url) => url.host.clone(),
        None => format!("{NAME}.{}.svc", controller.namespace),
    };
    let stored = controller
        .object::<Secret>(NAME)
        .find()
        .await?
        .and_then(|secret| Certificate::read(&secret).ok());
    if !leads || stored.as_ref().is_some_and(|it| it.is_good_for(&host)) {
        return Ok(stored.map(Arc::new));
    }
    let outgoing = controller.served.current();
    let secret = Certificate::issue(
        &host,
        controller.options.certificate_lifetime,
        outgoing.as_deref(),
    )?;
    controller
        .object::<Secret>(NAME)
        .apply(NAME, &secret)
        .await?;
    info!(host, "issued a certificate");
    Ok(Some(Arc::new(Certificate::read(&secret)?)))
}

fn webhook(controller: &Controller, certificate: &Certificate) -> Value {
    let mut client = match &controller.options.webhook_url {
        Some(url) => json!({"url": url.text}),
        None => {
            json!({"service": {"namespace": controller.namespace, "name": NAME, "path": SERVICE_PATH, "port": 443}})
        }
    };
    client["caBundle"] = json!(ByteString(certificate.bundle.clone()));
    json!({
        "name": WEBHOOK_NAME,
        "clientConfig": client,
        // The subresource is in the core group, although an Eviction is in `policy`.
        "rules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"],
            "operations": ["CREATE"], "scope": "Namespaced",
        }],
        "admissionReviewVersions": ["v1"],
        "failurePolicy": "Ignore",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": TIMEOUT_SECONDS,
    })
}
