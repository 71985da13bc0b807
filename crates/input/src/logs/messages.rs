//! The kubelet's messages that a replay reads, and what each means.

use std::sync::LazyLock;

use regex::bytes::Regex;
use winddown_core::{
    model::{Text, kubelet::BY_PRIORITY_FIELD},
    order::{Band, Bands},
    plan::observed::EventKind::{self, *},
};

use super::{fields::Fields, pattern};

/// Each message with its meaning, given the line's fields. `?` gives up on a line that lacks a
/// field.
macro_rules! messages {
    ($fields:ident; $($($message:literal)|+ => $meaning:expr,)*) => {
        pub const MESSAGES: [&str; [$($($message),+),*].len()] = [$($($message),+),*];

        /// `None` if the line is cut before a field that it cannot do without.
        pub fn meaning(message: &str, $fields: &Fields) -> Option<Vec<EventKind>> {
            Some(match message {
                $($($message)|+ => Vec::from_iter($meaning),)*
                _ => Vec::new(),
            })
        }
    };
}

messages! { fields;
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/cmd/kubelet/app/server.go#L545>
    "Kubelet version" => fields.get("kubeletVersion").and_then(|it| it.parse().ok()).map(KubeletVersion),
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kubelet_node_status.go#L52-L142>
    "Successfully registered node" | "Node was previously registered" => node(fields),
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager_linux.go#L106>
    "Creating node shutdown manager" => [created(fields.get(BY_PRIORITY_FIELD).unwrap_or_default())],
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kubelet.go#L1845>
    "Failed to start node shutdown manager" => [ManagerFailed(fields.get("err")?.to_owned())],
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kubelet.go#L3501>
    "Failed creating a mirror pod" | "Failed creating a mirror pod for" => {
        let (pod, error) = (fields.pod()?, fields.get("err")?.to_owned());
        // The system's classes are missing only for a moment, while a new cluster starts.
        (error.contains("priority admission controller") || (error.contains("no PriorityClass") && !error.contains("name system-")))
            .then_some(MirrorRefused { pod, error })
    },

    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager_linux.go#L171-L347>
    "Shutdown manager detected new shutdown event" | "Shutdown manager detected new shutdown event, isNodeShuttingDownNow" =>
        [if matches!(fields.get("event")?, "shutdown" | "true") { ShutdownBegan } else { ShutdownCancelled }],
    "Shutdown manager processing shutdown event" => [ShutdownBegan],
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodestatus/setters.go#L547>
    "Node became not ready" => {
        let is_shutdown = fields.get("condition").is_some_and(|it| it.contains("node is shutting down"));
        node(fields).filter(|_| is_shutdown).into_iter().chain(is_shutdown.then_some(NodeShuttingDown))
    },
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager.go#L129-L219>
    "Shutdown manager killing pod with gracePeriod" => [ShutdownKills { pod: fields.pod()?, grace: grace(fields) }],
    "Shutdown manager finished killing pod" => [ShutdownKilled { pod: fields.pod()? }],
    "Shutdown manager pod killing time out" | "Done waiting for all pods in group to terminate" =>
        [BandEnded { priority: fields.number("priority"), seconds: grace(fields) }],
    "Failed while waiting for all the volumes belonging to Pods in this group to unmount" => [UnmountFailed],
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/nodeshutdown/nodeshutdown_manager_linux.go#L319>
    "Shutdown manager completed processing shutdown event, node will shutdown shortly" => [ShutdownCompleted],

    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/helpers.go#L993>
    "Eviction manager: threshold observed resource" => threshold(fields),
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/eviction_manager.go#L248-L446>
    "Eviction manager: attempting to reclaim" | "Eviction manager: must evict pod(s) to reclaim" =>
        [Reclaiming { resource: fields.get("resourceName")?.into() }],
    "Eviction manager: eviction thresholds have been met, but no pods are active to evict" => [NothingToEvict],
    "Eviction manager: able to reduce resource pressure without evicting pods." => [Relieved],
    "Eviction manager: pods ranked for eviction" => [Ranked(fields.pods()?)],
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/eviction/eviction_manager.go#L611-L638>
    "Eviction manager: cannot evict a critical pod" => [TooCriticalToEvict { pod: fields.pod()? }],
    "Evicting pod" => fields.get("podUID").and(fields.pod()).map(|pod| Evicting { pod }),
    "Eviction manager: pod is evicted successfully" => [Evicted { pod: fields.pod()?, gone: true }],
    "Eviction manager: pod failed to evict" => [Evicted { pod: fields.pod()?, gone: false }],

    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/kuberuntime/kuberuntime_container.go#L861-L926>
    "Killing container with a grace period override" => [PodGrace { pod: fields.pod()?, grace: grace(fields) }],
    "Killing container with a grace period" =>
        [ContainerKills { pod: fields.pod()?, container: container(fields)?, grace: grace(fields) }],
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/pleg/generic.go#L413>
    "Container exited normally" | "Generic (PLEG): container finished" =>
        [ContainerEnded { container: container(fields)?, exit_code: fields.number("exitCode") }],
    // Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/status/status_manager.go#L1151-L1225>
    "Status for pod updated successfully" =>
        fields.pod().map(|pod| Reported { pod, exit_code: fields.get("status").and_then(exit_code) }),
    "Failed to update status for pod" | "Failed to get status for pod" => {
        // An API that answers with a refusal was reached.
        let unreached = fields.get("err").is_some_and(|it| it.contains("\"http"));
        fields.pod().filter(|_| unreached).map(|pod| ReportFailed { pod })
    },
    // Upstream: <https://github.com/kubernetes/client-go/blob/v0.36.2/tools/record/event.go#L389>
    "Event occurred" => {
        let from_kubelet = matches!(fields.get("reason"), Some("Shutdown" | "EvictionThresholdMet"));
        let object = fields.get("object").filter(|_| from_kubelet && fields.get("kind") == Some("Node"));
        object.map(|object| NodeNamed(name_in(object)))
    },
}

fn grace(fields: &Fields) -> Option<i64> {
    fields.number("gracePeriod").map(i64::from)
}

fn node(fields: &Fields) -> Option<EventKind> {
    fields.get("node").map(|node| NodeNamed(name_in(node)))
}

/// JSON logs name an object as `{"name": …}`.
fn name_in(value: &str) -> Text {
    Fields::of_json(value)
        .as_ref()
        .and_then(|object| object.get("name"))
        .unwrap_or(value)
        .into()
}

/// Some lines give the runtime's prefix and some do not. Pasted lines may lack the ID, or have it
/// blanked.
fn container(fields: &Fields) -> Option<Text> {
    let id = fields
        .get("containerID")
        .and_then(|id| id.rsplit("://").next());
    let named = || {
        Some(
            [
                &fields.pod()?,
                fields.get("containerName").unwrap_or_default(),
            ]
            .join("/")
            .into(),
        )
    };
    id.filter(|id| id.len() >= 12 && id.chars().all(|c| c.is_ascii_hexdigit()))
        .map(Text::from)
        .or_else(named)
        .or(id.map(Text::from))
}

fn threshold(fields: &Fields) -> Option<EventKind> {
    fields
        .get("log")
        .filter(|stage| stage.ends_with("grace periods satisfied"))?;
    Some(ThresholdMet {
        signal: fields.get("signal")?.parse().ok()?,
        resource: fields.get("resourceName")?.into(),
    })
}

fn created(list: &str) -> EventKind {
    static BAND: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?i-u)priority"?: ?(-?\d+)[, "]+shutdownGracePeriodSeconds"?: ?(-?\d+)"#)
    });
    let bands = BAND.captures_iter(list.as_bytes()).filter_map(|found| {
        let [priority, seconds] = found.extract().1.map(String::from_utf8_lossy);
        Some(Band {
            priority: priority.parse().ok()?,
            seconds: seconds.parse().ok()?,
            setting: BY_PRIORITY_FIELD,
        })
    });
    ManagerCreated {
        bands: Bands::new(bands),
        go_notation: list.contains("{Priority:"),
    }
}

/// Of the containers' present states; `lastState` holds that of an earlier run.
fn exit_code(status: &str) -> Option<i32> {
    static ENDED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?-u)(?:"state": ?\{"terminated": ?\{"exitCode": ?| State:\{Waiting:nil Running:nil Terminated:&ContainerStateTerminated\{ExitCode:)(\d+)"#,
        )
    });
    // Init containers come first, and ended long ago.
    let main = status
        .rfind("\"containerStatuses\"")
        .or(status.rfind(" ContainerStatuses:"))
        .map(|at| &status[at..])?;
    let codes = ENDED.captures_iter(main.as_bytes());
    codes
        .filter_map(|found| String::from_utf8_lossy(&found[1]).parse().ok())
        .max()
}
