//! Tests of the `winddown` program, as one test binary so that it is linked once.

mod drain_plan;
mod drain_run;
mod input;
mod preemption;
mod providers;
mod shutdown;
mod support;
mod yaml;
mod eviction;
