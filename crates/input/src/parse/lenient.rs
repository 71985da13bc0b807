//! Decodes values as people and templates write them: a null is a missing field, `"30"` is a number where one is
//! wanted, and `8080` is a string where one is wanted.

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, IntoDeserializer, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Error, Value};
use serde_path_to_error::Segment;

/// A fault comes as the JSON pointer to the value, and a message that names it.
pub fn decode_value<T: DeserializeOwned>(value: &Value) -> Result<T, (String, String)> {
    T::deserialize(Lenient(value)).or_else(|_| serde_path_to_error::deserialize(Lenient(value))).map_err(|fault| {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => format!("/{index}"),
            Segment::Map { key } => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            _ => String::new(),
        };
        let pointer: String = fault.path().iter().map(step).collect();
        let message = fault.inner().to_string();
        let cause = match message.split_once(", expected ") {
            Some((found, wanted)) => {
                format!("expected {}, found {}", plainly(wanted), found.split_once(": ").map_or(found, |it| it.1))
            }
            None => message,
        };
        let cause = if pointer.is_empty() { cause } else { format!("{}: {cause}", fault.path()) };
        (pointer, cause)
    })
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

impl<'de> IntoDeserializer<'de, Error> for Lenient<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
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
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().filter(|it| !it.is_null()).map(Lenient)))
            }
            Value::Object(fields) => {
                let set = fields.iter().filter(|(_, value)| !value.is_null());
                visitor.visit_map(MapDeserializer::new(set.map(|(key, value)| (key.as_str(), Lenient(value)))))
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        // serde would fill a struct's fields from a list by position.
        if self.0.is_object() { self.deserialize_any(visitor) } else { self.0.deserialize_map(visitor) }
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
        match self.0.as_str().and_then(|text| text.trim().to_lowercase().parse().ok()) {
            Some(quoted) => visitor.visit_bool(quoted),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    whole_numbers!(deserialize_i32 deserialize_i64 deserialize_u16 deserialize_u32 deserialize_u64);

    forward_to_deserialize_any! {
        i8 i16 u8 f32 f64 char bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier
    }
}
