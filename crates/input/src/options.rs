//! What the command line says about the input.

use winddown_core::model::Version;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The nodes named. They get the static pod manifests, and name the node that is assumed when
    /// there is none.
    pub nodes: Vec<String>,
    pub version: Option<Version>,
    /// The k0s worker profile that nodes run.
    pub worker_profile: Option<String>,
}
