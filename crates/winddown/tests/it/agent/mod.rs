//! The node agent beside a real kubelet and containerd, judged by what the pods note.

mod companion;
mod control_plane;
mod eviction;
mod host_faults;
mod nri;
mod recovery;
mod rig;
mod standalone;
mod volumes;
