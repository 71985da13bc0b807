//! Tests of the `winddown` program, as one test binary so that it is linked once.

mod check;
mod controller;
mod drain_plan;
mod drain_run;
mod eviction;
mod input;
mod manual;
mod preemption;
mod providers;
mod shutdown;
mod support;
mod yaml;
