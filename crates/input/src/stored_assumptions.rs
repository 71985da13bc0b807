//! Gives the sentences of a snapshot file their types back.
//!
//! Format 1 stores an assumption as its sentence alone, so the wordings here are part of that
//! format.

use serde::{Deserialize, Deserializer};
use winddown_core::model::{ApiKind, Assumption, ListFailure};

use crate::Kind;

pub(crate) fn read<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Assumption>, D::Error> {
    let typed = |sentence: String| recognise(&sentence).unwrap_or(Assumption::Other(sentence));
    Ok(Vec::deserialize(deserializer)?
        .into_iter()
        .map(typed)
        .collect())
}

fn recognise(sentence: &str) -> Option<Assumption> {
    let between = |start: &str, end: &str| sentence.strip_prefix(start)?.strip_suffix(end);
    if let Some(name) = between(
        "The input names no node, so everything runs on one called \"",
        "\".",
    ) {
        return Some(Assumption::NoNodeNamed { name: name.into() });
    }
    let (plurals, why) = match between("Not seen, for lack of the right to `list` them: ", ".") {
        Some(plurals) => (plurals, ListFailure::Forbidden),
        None => {
            let (plurals, message) = between("Not seen: ", ").")?.split_once(" (")?;
            (plurals, ListFailure::ServerError(message.to_owned()))
        }
    };
    let kinds = plurals.split(", ").map(kind_of).collect::<Option<_>>()?;
    Some(Assumption::NotListed { kinds, why })
}

fn kind_of(plural: &str) -> Option<ApiKind> {
    let kinds = Kind::ALL.iter().map(|kind| (*kind).into());
    kinds
        .chain([ApiKind::CONFIG_MAP])
        .find(|kind| kind.plural == plural)
}
