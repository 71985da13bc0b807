//! Decodes values as people and templates write them: a null is a missing field, `"30"` is a number
//! where one is wanted, and `8080` is a string where one is wanted.

use std::{fmt::Display, iter::Enumerate, slice};

use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, MapAccess,
        SeqAccess, Visitor,
    },
    forward_to_deserialize_any,
};
use serde_json::Value;
use winddown_core::model::Origin;

/// A fault comes as the JSON pointer to the value, and a message that names it.
pub fn decode_value<T: DeserializeOwned>(value: &Value) -> Result<T, (String, String)> {
    T::deserialize(Lenient(value)).map_err(Error::explain)
}

/// It gathers its path on the way out. A wrapper that tracks one would be compiled anew for every
/// type.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Error {
    message: String,
    /// Innermost first.
    path: Vec<String>,
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self {
            message: message.to_string(),
            path: Vec::new(),
        }
    }
}

impl Error {
    fn within(mut self, step: &dyn Display) -> Self {
        self.path.push(step.to_string());
        self
    }

    fn explain(mut self) -> (String, String) {
        self.path.reverse();
        let pointer = self
            .path
            .iter()
            .fold(Origin::default(), |origin, step| origin.entry(step))
            .pointer;
        let cause = match self.message.split_once(", expected ") {
            Some((found, wanted)) => {
                format!(
                    "expected {}, found {}",
                    plainly(wanted),
                    found.split_once(": ").map_or(found, |it| it.1)
                )
            }
            None => self.message,
        };
        (
            pointer.into(),
            if self.path.is_empty() {
                cause
            } else {
                format!("{}: {cause}", self.path.join("."))
            },
        )
    }
}

/// serde names Rust's types.
fn plainly(wanted: &str) -> &str {
    match wanted {
        "i32" => "a whole number up to 2147483647",
        "i64" | "u64" | "u32" => "a whole number",
        "a sequence" => "a list",
        _ if wanted.starts_with("struct ") => "a map",
        _ => wanted,
    }
}

#[derive(Clone, Copy)]
struct Lenient<'a>(&'a Value);

struct Items<'a>(Enumerate<slice::Iter<'a, Value>>);

impl<'de> SeqAccess<'de> for Items<'de> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        let Some((index, item)) = self.0.find(|(_, item)| !item.is_null()) else {
            return Ok(None);
        };
        match seed.deserialize(Lenient(item)) {
            Ok(item) => Ok(Some(item)),
            Err(fault) => Err(fault.within(&index)),
        }
    }
}

struct Fields<'a> {
    rest: serde_json::map::Iter<'a>,
    current: (&'a str, &'a Value),
}

impl<'de> MapAccess<'de> for Fields<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some((key, value)) = self.rest.find(|(_, value)| !value.is_null()) else {
            return Ok(None);
        };
        self.current = (key, value);
        seed.deserialize(key.as_str().into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(Lenient(self.current.1))
            .map_err(|fault| fault.within(&self.current.0))
    }
}

impl Lenient<'_> {
    fn mismatch(self, expected: &dyn de::Expected) -> Error {
        let found = match self.0 {
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a map".to_owned(),
            scalar => scalar.to_string(),
        };
        Error::invalid_type(de::Unexpected::Other(&found), expected)
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let quoted = self.0.as_str().and_then(|text| text.trim().parse().ok());
            let float = self.0.as_f64().filter(|it| self.0.is_f64() && it.fract() == 0.0 && it.abs() < 1e18);
            match quoted.or(float.map(|it| it as i64)) {
                Some(number) => visitor.visit_i64(number),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(truth) => visitor.visit_bool(*truth),
            Value::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(whole), _) => visitor.visit_i64(whole),
                (_, Some(large)) => visitor.visit_u64(large),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            _ => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Object(fields) => visitor.visit_map(Fields {
                rest: fields.iter(),
                current: ("", &Value::Null),
            }),
            _ => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Number(_) | Value::Bool(_) => visitor.visit_string(self.0.to_string()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self
            .0
            .as_str()
            .and_then(|text| text.trim().to_lowercase().parse().ok())
        {
            Some(quoted) => visitor.visit_bool(quoted),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.0
            .deserialize_enum(name, variants, visitor)
            .map_err(Error::custom)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    whole_numbers!(deserialize_i32 deserialize_i64 deserialize_u16 deserialize_u32 deserialize_u64);

    forward_to_deserialize_any! {
        i8 i16 u8 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}
