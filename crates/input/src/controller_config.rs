//! The configuration file of `winddown controller`.

use std::{path::Path, sync::Arc};

use winddown_core::drainer::ControllerConfig;

use crate::{InputError, decode_value, parse_value, read_text};

/// With no file, the defaults.
pub fn read_controller_config(path: Option<&Path>) -> Result<ControllerConfig, InputError> {
    let Some(path) = path else {
        return Ok(ControllerConfig::default());
    };
    let (value, origin) = parse_value(&Arc::new(read_text(path)?))?;
    let refuse = |pointer: &str, cause: String| InputError::at(&origin.at(pointer), cause);
    let config: Option<ControllerConfig> =
        decode_value(&value).map_err(|(pointer, cause)| refuse(&pointer, cause))?;
    let config = config.unwrap_or_default();
    config
        .validate()
        .map_err(|fault| refuse(&format!("/{}", fault.field), fault.message))?;
    Ok(config)
}
