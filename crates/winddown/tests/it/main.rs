//! Tests of the `winddown` program, as one test binary so that it is linked once.

mod shutdown;
mod support;
