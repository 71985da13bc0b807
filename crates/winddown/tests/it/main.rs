//! Tests of the `winddown` program, as one test binary so that it is linked once.

mod preemption;
mod shutdown;
mod support;
