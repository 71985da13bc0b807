//! Input past these limits is refused. All lie well above the largest cluster that Kubernetes
//! supports.

pub const FILE_BYTES: u64 = 2 << 30;
/// One YAML document or list item is parsed as a whole, at some twenty times its size in memory.
pub const YAML_OBJECT_BYTES: usize = 64 << 20;
/// Of YAML; JSON that is read may nest 128 deep.
pub const YAML_DEPTH: usize = 100;
/// What the aliases of one document may expand to, in values.
pub const ALIAS_EXPANSION: usize = 1_000_000;
pub const OBJECTS: usize = 2_000_000;
/// The pods made from the replica counts of all workload manifests together.
pub const MADE_PODS: usize = 500_000;
/// The kubelet's own limit for one static pod manifest.
pub const STATIC_MANIFEST_BYTES: usize = 10 << 20;
/// A file up to this size is kept in memory, for excerpts and fixes.
pub const KEPT_TEXT_BYTES: usize = 8 << 20;
