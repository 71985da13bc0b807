//! Files and the answers of a live cluster become a [`Snapshot`](winddown_core::model::Snapshot). Internal.
//!
//! `parse` splits text into documents, `objects` turns each into an item of the model, a [`Loader`]
//! gathers the items from every source, and `assemble` joins them: mirrors with their static pods,
//! nodes with their kubelets' settings.

mod assemble;
mod controller_config;
mod dump_logs;
mod error;
mod files;
mod found;
mod history;
pub mod host;
mod kind;
pub mod kubelet;
pub mod limits;
mod live;
mod loader;
pub mod logs;
mod long_list;
mod objects;
mod options;
mod parse;
mod part;
mod paths;
mod record;
pub mod repository;
mod snapshot_file;
mod stored_assumptions;
mod variables;

pub use controller_config::read_controller_config;
pub use error::InputError;
pub use files::read_text;
pub use kind::Kind;
pub use loader::Loader;
pub use objects::Converter;
pub use options::Options;
pub use parse::{decode_value, dump_to_json, parse_value, parse_yaml};
pub use part::{PassedOver, Reason};
pub use snapshot_file::cut_to_allow_list;
