//! ResourceQuotas, as far as they count pods.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/quota/v1/evaluator/core/pods.go>

use serde::Deserialize;

use super::{Meta, Operator, Pod, PodSpec, Requirement, ResourceNeeds, Resources, Text};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Quota {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: QuotaSpec,
    pub status: QuotaStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    pub hard: Resources,
    scopes: Vec<Text>,
    scope_selector: ScopeSelector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    pub used: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<ScopeRequirement>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScopeRequirement {
    scope_name: Text,
    operator: Operator,
    #[serde(default)]
    values: Vec<Text>,
}

impl Quota {
    /// What the pod takes of one entry of `hard`, in thousandths.
    pub fn charge(&self, pod: &Pod, resource: &str) -> i64 {
        match resource.split_once('.') {
            _ if !self.covers(pod) => 0,
            _ if resource == "count/pods" => 1000,
            _ if pod.is_finished() => 0,
            _ if resource == "pods" => 1000,
            Some(("limits", name)) => total(&pod.spec, name, |it| &it.limits),
            Some(("requests", name)) => total(&pod.spec, name, |it| &it.requests),
            _ => total(&pod.spec, resource, |it| &it.requests),
        }
    }

    fn covers(&self, pod: &Pod) -> bool {
        let selected = |it: &ScopeRequirement| match &*it.scope_name {
            "PriorityClass" => {
                let class = Some(&*pod.spec.priority_class_name).filter(|it| !it.is_empty());
                let (key, operator, values) =
                    (it.scope_name.clone(), it.operator, it.values.clone());
                Requirement {
                    key,
                    operator,
                    values,
                }
                .accepts(class)
            }
            scope => is_in_scope(&pod.spec, scope),
        };
        self.meta.namespace == pod.meta.namespace
            && self.spec.scopes.iter().all(|it| is_in_scope(&pod.spec, it))
            && self
                .spec
                .scope_selector
                .match_expressions
                .iter()
                .all(selected)
    }
}

fn is_in_scope(spec: &PodSpec, scope: &str) -> bool {
    let asks = |name| total(spec, name, |it| &it.requests) > 0;
    match scope {
        "Terminating" => spec.active_deadline_seconds.is_some(),
        "NotTerminating" => spec.active_deadline_seconds.is_none(),
        "BestEffort" => !asks("cpu") && !asks("memory"),
        "NotBestEffort" => asks("cpu") || asks("memory"),
        "PriorityClass" => !spec.priority_class_name.is_empty(),
        "CrossNamespacePodAffinity" => {
            let rules = [
                &spec.affinity.pod_affinity,
                &spec.affinity.pod_anti_affinity,
            ];
            let mut terms = rules.into_iter().flat_map(|it| &it.required);
            terms.any(|it| !it.namespaces.is_empty() || it.namespace_selector.is_some())
        }
        _ => false,
    }
}

fn total(spec: &PodSpec, name: &str, pick: fn(&ResourceNeeds) -> &Resources) -> i64 {
    let amount = |resources: &Resources| resources.get(name).map(|it| it.millis());
    let running = spec
        .running_containers()
        .filter_map(|it| amount(pick(&it.resources)));
    let starting = spec
        .init_containers
        .iter()
        .filter_map(|it| amount(pick(&it.resources)));
    let of_containers = starting.fold(running.fold(0, i64::saturating_add), i64::max);
    let own = amount(pick(&spec.resources)).unwrap_or(of_containers);
    own.saturating_add(amount(&spec.overhead).unwrap_or(0))
}
