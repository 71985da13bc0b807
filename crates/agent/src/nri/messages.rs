//! The few messages and fields of ttrpc and NRI that the agent uses, by their field numbers.
//!
//! Upstream: <https://github.com/containerd/nri/blob/8ec8b285eae3ef5d2dbab8e679aad47f5ac58da9/pkg/api/api.proto>
//! and <https://github.com/containerd/ttrpc/blob/v1.2.7/request.proto>

use prost::Message;

#[derive(Message)]
pub struct Request {
    #[prost(string, tag = "1")]
    pub service: String,
    #[prost(string, tag = "2")]
    pub method: String,
    #[prost(bytes, tag = "3")]
    pub payload: Vec<u8>,
}

#[derive(Message)]
pub struct Response {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(bytes, tag = "2")]
    pub payload: Vec<u8>,
}

#[derive(Message)]
pub struct Status {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
}

#[derive(Message)]
pub struct RegisterPlugin {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub index: String,
}

#[derive(Message)]
pub struct ConfigureReply {
    #[prost(int32, tag = "2")]
    pub events: i32,
}

#[derive(Message)]
pub struct Synchronize {
    #[prost(bool, tag = "3")]
    pub more: bool,
}

#[derive(Message)]
pub struct SynchronizeReply {
    #[prost(bool, tag = "2")]
    pub more: bool,
}

#[derive(Message)]
pub struct CreateContainer {
    #[prost(message, optional, tag = "1")]
    pub pod: Option<PodSandbox>,
}

#[derive(Message)]
pub struct PodSandbox {
    #[prost(string, tag = "3")]
    pub uid: String,
}
