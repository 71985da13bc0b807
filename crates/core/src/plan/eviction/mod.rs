//! What node pressure would evict.
