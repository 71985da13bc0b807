//! What a drain plan is asked about.

use crate::{
    drainer::{ControllerConfig, DrainOptions, Drainer},
    model::Timestamp,
};

pub const DEFAULT_READY_SECONDS: i64 = 10;

#[derive(Clone, Debug)]
pub struct DrainRequest {
    pub options: DrainOptions,
    pub drainer: Drainer,
    /// Each node is cordoned only in its turn, and takes pods again once it is drained.
    pub rolling: bool,
    /// How long a replacement takes from being scheduled to being Ready.
    pub ready_seconds: i64,
    /// For NodePools whose annotations `winddown controller` carries out.
    pub controller: ControllerConfig,
    /// Every assumption that could change the verdict makes it unknown.
    pub strict: bool,
    /// For input that does not say when it was read.
    pub now: Option<Timestamp>,
}

impl DrainRequest {
    /// As `winddown drain` does it.
    pub fn new(options: DrainOptions) -> Self {
        Self {
            options,
            drainer: Drainer::Winddown,
            rolling: false,
            ready_seconds: DEFAULT_READY_SECONDS,
            controller: ControllerConfig::default(),
            strict: false,
            now: None,
        }
    }
}
