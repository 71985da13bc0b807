//! The few messages and fields of the CRI's package `runtime.v1` that the agent uses, by their
//! field numbers.

use std::collections::BTreeMap;

use prost::Message;

/// Upstream, `PodSandboxState`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L667-L670>
pub const SANDBOX_READY: i32 = 0;
/// Upstream, `ContainerState`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1408-L1413>
pub const CONTAINER_RUNNING: i32 = 1;

/// Any request that sets no field, and any reply whose fields are not read.
#[derive(Clone, Message)]
pub struct Empty {}

/// Every request that only names a container or a sandbox.
///
/// Upstream, such as `StopPodSandboxRequest`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L620-L623>
#[derive(Clone, Message)]
pub struct ById {
    #[prost(string, tag = "1")]
    pub id: String,
}

/// Upstream, `ContainerStateValue`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1416-L1419>
#[derive(Clone, Message)]
pub struct StateValue {
    #[prost(int32, tag = "1")]
    pub state: i32,
}

/// Upstream, `ListPodSandboxResponse`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L757-L760>
#[derive(Clone, Message)]
pub struct Sandboxes {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Sandbox>,
}

/// Upstream, `PodSandbox`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L737-L755>
#[derive(Clone, Message)]
pub struct Sandbox {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(int32, tag = "3")]
    pub state: i32,
    #[prost(btree_map = "string, string", tag = "5")]
    pub labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "6")]
    pub annotations: BTreeMap<String, String>,
}

/// Upstream, `PodSandboxStatusResponse`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L697-L709>
#[derive(Clone, Message)]
pub struct SandboxStatusReply {
    #[prost(message, optional, tag = "1")]
    pub status: Option<SandboxStatus>,
}

/// Upstream, `PodSandboxStatus`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L673-L695>
#[derive(Clone, Message)]
pub struct SandboxStatus {
    #[prost(message, optional, tag = "5")]
    pub network: Option<Network>,
}

/// Upstream, `PodSandboxNetworkStatus`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L648-L653>
#[derive(Clone, Message)]
pub struct Network {
    #[prost(string, tag = "1")]
    pub ip: String,
}

/// Upstream, `ListContainersRequest`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1436-L1438>
#[derive(Clone, Message)]
pub struct ListContainers {
    #[prost(message, optional, tag = "1")]
    pub filter: Option<ContainerFilter>,
}

/// Upstream: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1423-L1434>
#[derive(Clone, Message)]
pub struct ContainerFilter {
    #[prost(message, optional, tag = "2")]
    pub state: Option<StateValue>,
    #[prost(btree_map = "string, string", tag = "4")]
    pub label_selector: BTreeMap<String, String>,
}

/// Upstream, `ListContainersResponse`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1473-L1476>
#[derive(Clone, Message)]
pub struct Containers {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Container>,
}

/// Upstream: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1442-L1471>
#[derive(Clone, Message)]
pub struct Container {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub sandbox_id: String,
    #[prost(btree_map = "string, string", tag = "8")]
    pub labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "9")]
    pub annotations: BTreeMap<String, String>,
}

/// Upstream: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1488-L1493>
#[derive(Clone, Message)]
pub struct ContainerStatusRequest {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bool, tag = "2")]
    pub verbose: bool,
}

/// Upstream, `ContainerStatusResponse`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1547-L1555>
#[derive(Clone, Message)]
pub struct ContainerStatusReply {
    #[prost(message, optional, tag = "1")]
    pub status: Option<ContainerStatus>,
    /// JSON of the runtime's own choosing, if the request was verbose.
    #[prost(btree_map = "string, string", tag = "2")]
    pub info: BTreeMap<String, String>,
}

/// Upstream: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1496-L1545>
#[derive(Clone, Message)]
pub struct ContainerStatus {
    /// In nanoseconds since 1970; 0 while it runs.
    #[prost(int64, tag = "6")]
    pub finished_at: i64,
    #[prost(int32, tag = "7")]
    pub exit_code: i32,
}

/// Upstream, `StopContainerRequest`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1391-L1397>
#[derive(Clone, Message)]
pub struct StopContainer {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(int64, tag = "2")]
    pub timeout_seconds: i64,
}

/// Upstream, `ExecSyncRequest`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1591-L1598>
#[derive(Clone, Message)]
pub struct ExecSync {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, repeated, tag = "2")]
    pub command: Vec<String>,
    #[prost(int64, tag = "3")]
    pub timeout_seconds: i64,
}

/// Upstream, `ExecSyncResponse`: <https://github.com/kubernetes/cri-api/blob/v0.36.2/pkg/apis/runtime/v1/api.proto#L1600-L1615>
#[derive(Clone, Message)]
pub struct ExecSyncReply {
    #[prost(int32, tag = "3")]
    pub exit_code: i32,
}
