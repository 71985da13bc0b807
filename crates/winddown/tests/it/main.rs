//! Tests of the `winddown` program, as one test binary so that it is linked once.

mod agent;
mod changing;
mod check;
mod connect;
mod controller;
mod drain_plan;
mod drain_run;
mod drainers;
mod eviction;
mod input;
mod install;
mod manual;
mod modules;
mod preemption;
mod providers;
mod replay;
mod reports;
mod repository;
mod shutdown;
mod stored;
mod support;
mod verdict;
mod why;
mod yaml;
