//! A real Kubernetes cluster in private namespaces, for tests.
//!
//! [`run`] starts the calling test again inside new network, mount, PID and cgroup namespaces,
//! brings up what [`Options`] asks for and hands the test a [`Bed`]. All of it ends with the test.
//! Objects are plain JSON values, and whatever goes wrong is a panic, so that a test reads as a
//! list of steps.
//!
//! ```no_run
//! use serde_json::json;
//! use winddown_testbed::{Options, Witness};
//!
//! winddown_testbed::run(Options::new().kubelet(json!({"shutdownGracePeriod": "10s"})), |bed| {
//!     bed.create(&Witness::new("web").stops_in(2.0).pod());
//!     bed.wait_ready("default", "web");
//!     bed.shut_down();
//!     assert!(bed.notes("web").exit.is_some());
//! });
//! ```

mod access;
mod api;
mod bed;
mod cgroups;
mod control_plane;
mod csi;
mod daemons;
mod fake_nodes;
mod grpc;
mod harness;
mod image;
mod logind;
mod logind_conf;
mod node;
mod options;
mod readiness;
mod sandbox;
mod witness;

pub use api::{Api, Reply};
pub use bed::Bed;
pub use csi::{CSI_DRIVER, Csi};
pub use fake_nodes::{FakeStop, START_ANNOTATION, STATE_ANNOTATION, STOP_ANNOTATION, fake_node};
pub use harness::{run, run_program, skip};
pub use logind::{Lock, Logind};
pub use options::Options;
pub use readiness::{Readiness, ReadyHistory};
pub use witness::{Notes, Witness, uptime};

/// The name of the node that has a real kubelet.
pub const NODE: &str = "testbed-node";
/// That node's address. Pods reach it too.
pub const NODE_IP: &str = "10.99.0.1";
/// The only image on the node: a static busybox.
pub const IMAGE: &str = "testbed.invalid/busybox:1";
/// Where the API server listens. Its certificate covers [`NODE_IP`] and `localhost`, but not
/// 127.0.0.1.
pub const API_SERVER: &str = "https://10.99.0.1:6443";
