//! One file for each command, with its `Args` and its `run`.

pub mod agent;
mod agent_setup;
pub mod check;
pub mod completions;
pub mod controller;
pub mod drain;
pub mod explain;
pub mod extender;
pub mod plan_drain;
pub mod plan_eviction;
pub mod plan_preemption;
pub mod plan_roll;
pub mod plan_shutdown;
pub mod replay;
pub mod roll;
pub mod snapshot;
pub mod why;

/// For the commands that run for months. The allocator asks for huge pages, which make a large plan
/// quicker, but leave a cache a quarter larger.
fn prefer_small_pages() {
    #[cfg(target_os = "linux")]
    {
        _ = rustix::thread::disable_transparent_huge_pages(true);
    }
}
