//! Finds the values and list items in JSON text without building them.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};
use winddown_core::model::Text;

use super::{Input, Piece, Top, TypeName};
use crate::InputError;

pub const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// What follows a mark with which the text starts, without the space around the mark.
pub fn past<'a>(text: &'a str, mark: &str) -> Option<&'a str> {
    Some(
        text.trim_start_matches(SPACE)
            .strip_prefix(mark)?
            .trim_start_matches(SPACE),
    )
}

/// The value with which the text starts, and its length.
pub fn first<T: DeserializeOwned>(text: &str) -> Option<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, values.byte_offset()))
}

/// Takes one value, JSON Lines and concatenated values alike.
pub(super) fn split(input: Input) -> Result<Vec<Top>, InputError> {
    let range_of = |item: &RawValue| {
        let start = item.get().as_ptr().addr() - input.text.as_ptr().addr();
        Piece::Json(start..start + item.get().len())
    };
    let mut values = serde_json::Deserializer::from_str(input.text).into_iter::<Outline>();
    let (mut tops, mut start) = (Vec::new(), 0);
    while let Some(outline) = values.next() {
        let Outline { type_name, items } = outline.map_err(|fault| error(input, 0, &fault))?;
        let end = values.byte_offset();
        tops.push(match items.filter(|_| type_name.is_list()) {
            Some(items) => Top::List {
                type_name,
                items: items.into_iter().map(range_of).collect(),
            },
            None => Top::Single(Piece::Json(
                end - input.text[start..end].trim_start().len()..end,
            )),
        });
        start = end;
    }
    Ok(tops)
}

/// `start` is where the text that serde_json read begins.
pub(super) fn error(input: Input, start: usize, fault: &serde_json::Error) -> InputError {
    let lines_before = input.text[start..]
        .split_inclusive('\n')
        .take(fault.line().saturating_sub(1));
    let at = start + lines_before.map(str::len).sum::<usize>() + fault.column().saturating_sub(1);
    let message = fault.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(cause, _)| cause);
    let hint = if fault.is_eof() {
        "; the file may be cut off"
    } else {
        ""
    };
    input.error(at..at + 1, format!("invalid JSON: {cause}{hint}"))
}

#[derive(Default)]
pub struct Outline<'a> {
    pub type_name: TypeName,
    pub items: Option<Vec<&'a RawValue>>,
}

impl<'de> Deserialize<'de> for Outline<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Outline<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or a list")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self {
            items: Some(Vec::new()),
            ..self
        })
    }

    // A kind that is no list may have a field named `items` too.
    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Ok(Self {
            items: Some(Vec::deserialize(de::value::SeqAccessDeserializer::new(
                items,
            ))?),
            ..self
        })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(key) = fields.next_key::<Text>()? {
            if key == "items" && self.type_name.is_list() {
                self.items = fields.next_value::<Outline>()?.items;
            } else {
                self.type_name.read(&key, &mut fields)?;
            }
        }
        Ok(self)
    }
}

impl TypeName {
    fn read<'de, A: MapAccess<'de>>(&mut self, key: &str, fields: &mut A) -> Result<(), A::Error> {
        let field = match key {
            "apiVersion" => &mut self.api_version,
            "kind" => &mut self.kind,
            _ => return fields.next_value::<IgnoredAny>().map(drop),
        };
        *field = fields
            .next_value::<Value>()?
            .as_str()
            .unwrap_or_default()
            .trim()
            .into();
        Ok(())
    }
}

/// Reads no further than it must: the two fields lead in nearly every object.
pub fn type_name(object: &str) -> TypeName {
    struct Head<'a>(&'a mut TypeName);

    impl<'de> Visitor<'de> for Head<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while (self.0.kind.is_empty() || self.0.api_version.is_empty())
                && let Some(key) = fields.next_key::<Text>()?
            {
                self.0.read(&key, &mut fields)?;
            }
            Ok(())
        }
    }

    let mut found = TypeName::default();
    // Stopping early is an error to serde_json, and any other shows when the object is decoded.
    _ = serde_json::Deserializer::from_str(object).deserialize_map(Head(&mut found));
    found
}
