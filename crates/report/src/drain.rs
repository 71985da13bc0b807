//! A drain plan as text.
