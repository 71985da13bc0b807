//! Services, and webhooks that can refuse an eviction.

use serde::Deserialize;

use super::{Labels, Meta, Selector, Text};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceSpec {
    /// Empty for a service whose endpoints are written by hand.
    pub selector: Labels,
}

/// A ValidatingWebhookConfiguration or a MutatingWebhookConfiguration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct WebhookConfiguration {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub webhooks: Vec<Webhook>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub name: Text,
    pub failure_policy: Text,
    pub namespace_selector: Selector,
    pub rules: Vec<WebhookRule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WebhookRule {
    pub api_groups: Vec<Text>,
    pub operations: Vec<Text>,
    pub resources: Vec<Text>,
}

impl Webhook {
    pub fn sees_evictions(&self) -> bool {
        let any = |written: &[Text], wanted: &[&str]| {
            written.iter().any(|it| wanted.contains(&it.as_str()))
        };
        self.rules.iter().any(|rule| {
            any(&rule.api_groups, &["", "*"])
                && any(&rule.operations, &["CREATE", "*"])
                && any(
                    &rule.resources,
                    &["pods/eviction", "pods/*", "*/eviction", "*/*"],
                )
        })
    }
}
