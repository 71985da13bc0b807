//! What a drain plan is asked about.

use crate::{
    drainer::{ControllerConfig, DrainOptions, Drainer},
    model::Timestamp,
    surge::OutagePolicy,
};

pub const DEFAULT_READY_SECONDS: i64 = 10;

#[derive(Clone, Debug)]
pub struct DrainRequest {
    pub options: DrainOptions,
    pub drainer: Drainer,
    /// Each node is cordoned only in its turn, and takes pods again once it is drained.
    pub rolling: bool,
    /// For `plan roll`, which also sets `rolling`.
    pub roll: Option<RollRequest>,
    /// How long a replacement takes from being scheduled to being Ready.
    pub ready_seconds: i64,
    /// For NodePools whose annotations `winddown controller` carries out.
    pub controller: ControllerConfig,
    /// Every assumption that could change the verdict makes it unknown.
    pub strict: bool,
    /// For input that does not say when it was read.
    pub now: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub struct RollRequest {
    /// From the end of a node's drain until it takes pods again.
    pub exec_seconds: i64,
    /// The command has worked on a node, so the next need not go alone.
    pub is_proven: bool,
}

impl DrainRequest {
    /// As `winddown roll` does it.
    pub fn of_roll(options: DrainOptions, roll: RollRequest) -> Self {
        Self {
            rolling: true,
            roll: Some(roll),
            ..Self::new(options)
        }
    }

    /// Another tool's drain avoids outages if the controller does that for it.
    pub fn outages(&self) -> OutagePolicy {
        match self.drainer {
            Drainer::Winddown => self.options.outages,
            _ => self.options.outages.max(self.controller.outages),
        }
    }

    /// As `winddown drain` does it.
    pub fn new(options: DrainOptions) -> Self {
        Self {
            options,
            drainer: Drainer::Winddown,
            rolling: false,
            roll: None,
            ready_seconds: DEFAULT_READY_SECONDS,
            controller: ControllerConfig::default(),
            strict: false,
            now: None,
        }
    }
}
