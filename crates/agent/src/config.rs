//! Reads the agent's configuration file.

use std::{path::Path, sync::Arc};

use serde_json::{Map, Value};
use winddown_core::{
    model::{Origin, Source},
    plan::agent::AgentConfig,
    wording::NotFound,
};
use winddown_input::{InputError, decode_value, parse_value, read_text};

const BAND_KEYS: [&str; 2] = ["priority", "shutdownGracePeriodSeconds"];

/// Every fault names its key, and its line.
pub fn read(path: &Path) -> Result<AgentConfig, InputError> {
    parse(read_text(path)?)
}

pub(crate) fn parse(source: Source) -> Result<AgentConfig, InputError> {
    let (value, origin) = parse_value(&Arc::new(source))?;
    let mut fields = match value {
        Value::Object(fields) => fields,
        Value::Null => Map::new(),
        _ => {
            return Err(InputError::at(
                &origin,
                "expected keys and values, such as `shutdownGracePeriod: 60s`",
            ));
        }
    };
    refuse_unknown(&fields, &AgentConfig::KEYS, &origin)?;
    let bands = fields
        .get("shutdownGracePeriodByPodPriority")
        .and_then(Value::as_array);
    for (at, band) in bands.into_iter().flatten().enumerate() {
        let origin = origin.at(&format!("/shutdownGracePeriodByPodPriority/{at}"));
        band.as_object()
            .map_or(Ok(()), |band| refuse_unknown(band, &BAND_KEYS, &origin))?;
    }
    fields.retain(|_, value| !value.is_null());
    let config: AgentConfig = decode_value(&fields.into())
        .map_err(|(pointer, cause)| InputError::at(&origin.at(&pointer), cause))?;
    match config.validate() {
        Ok(()) => Ok(AgentConfig { origin, ..config }),
        Err(fault) => Err(InputError::at(
            &origin.entry(&fault.field),
            format!("{}: {fault}", fault.field),
        )),
    }
}

fn refuse_unknown(
    fields: &Map<String, Value>,
    known: &[&str],
    origin: &Origin,
) -> Result<(), InputError> {
    match fields.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(InputError::at(
            &origin.entry(key),
            NotFound::among("key", key, known).to_string(),
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_text(text: &str) -> Result<AgentConfig, String> {
        parse(Source {
            name: "agent.yaml".into(),
            text: Some(text.into()),
            ..Source::default()
        })
        .map_err(|it| it.to_string())
    }

    #[test]
    fn every_fault_names_its_key_and_line() {
        for (text, key) in [
            (
                "shutdownGracePeriods: 60s",
                r#"the nearest is "shutdownGracePeriod""#,
            ),
            ("shutdownGracePeriod: 60", "shutdownGracePeriod"),
            (
                "shutdownGracePeriodCriticalPods: 10s",
                "shutdownGracePeriodCriticalPods",
            ),
            (
                "shutdownGracePeriodByPodPriority: [{priority: 0, seconds: 5}]",
                r#"no key named "seconds""#,
            ),
            (
                "shutdownGracePeriodByPodPriority: [{priority: 0}]",
                "shutdownGracePeriodByPodPriority",
            ),
            (
                "shutdownGracePeriodByPodPriority: [{priority: 1}, {priority: 1}]",
                "listed twice",
            ),
            (
                "evictionSoft: {memory.available: 1Gi}",
                "evictionSoft: grace period must be specified",
            ),
            (
                "evictionSoftGracePeriod: {memory: 1s}",
                "evictionSoftGracePeriod: unsupported",
            ),
            ("evictionHard: {}", "evictionHard"),
            (
                "evictionMaxPodGracePeriod: 30s",
                "evictionMaxPodGracePeriod",
            ),
            ("listen: nowhere", "listen"),
            ("fence: freeze", "`auto`, `nri`, `pause`"),
            ("keepRecords: 0", "keepRecords"),
        ] {
            let fault = parse_text(&format!("nodeName: a\n{text}\n")).unwrap_err();
            assert!(
                fault.starts_with("agent.yaml:2: ") && fault.contains(key),
                "{text}: {fault}"
            );
        }
    }

    #[test]
    fn an_empty_file_or_key_leaves_the_agent_recording() {
        for text in ["", "# nothing yet\n", "shutdownGracePeriod:\n"] {
            assert!(parse_text(text).unwrap().policy().is_none());
        }
    }

    #[test]
    fn the_sample_arms_a_shutdown_of_one_minute() {
        let sample = parse_text(include_str!("../../../deploy/agent/agent.yaml")).unwrap();
        assert_eq!(sample.policy().unwrap().bands.total_seconds(), 60);
    }
}
