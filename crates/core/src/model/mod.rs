//! What is known about a cluster, in slim structs with the API's defaults applied.
//!
//! Types whose shape is the API's own derive `Deserialize`. Short strings are stored inline, and
//! replicas share one [`PodSpec`] and one set of [`Labels`], so that a pod costs a few hundred
//! bytes.

mod affinity;
mod annotation_keys;
mod assumption;
mod budget;
mod container;
pub mod duration;
mod excerpt;
mod karpenter;
pub mod kubelet;
mod likeness;
mod map;
mod meta;
mod node;
mod node_group;
mod operator;
mod origin;
mod pod;
mod pod_spec;
mod priority;
mod quantity;
mod quota;
mod release;
mod selector;
mod selector_index;
mod snapshot;
mod static_pod;
pub mod stats;
mod storage;
mod text_index;
mod traffic;
mod unknown_value;
mod version;
mod virtual_machine;
mod volume;
mod workload;

pub use affinity::*;
pub use annotation_keys::*;
pub use assumption::*;
pub use budget::*;
pub use container::*;
pub use excerpt::*;
pub use karpenter::*;
pub use kubelet::{Distribution, KubeletSettings};
pub use likeness::*;
pub use map::*;
pub use meta::*;
pub use node::*;
pub use node_group::*;
pub use operator::*;
pub use origin::*;
pub use pod::*;
pub use pod_spec::*;
pub use priority::*;
pub use quantity::*;
pub use quota::*;
pub use release::*;
pub use selector::*;
pub use selector_index::*;
pub use snapshot::*;
pub use static_pod::*;
pub use storage::*;
pub use traffic::*;
pub use unknown_value::UnknownValue;
pub use version::*;
pub use virtual_machine::*;
pub use volume::*;
pub use workload::*;

pub use jiff::Timestamp;
pub use smol_str::{SmolStr as Text, format_smolstr as format_text};

/// An instant in milliseconds since 1970, or a length of time in milliseconds.
pub type Millis = i64;
