//! Splits JSON or YAML text into documents and list items, which are then decoded one by one and in
//! parallel.

mod dump;
pub(crate) mod json;
mod lenient;
mod yaml;

use std::{borrow::Cow, ops::Range, sync::Arc};

pub use dump::to_json as dump_to_json;
pub use lenient::decode_value;
use serde::de::DeserializeOwned;
use serde_json::Value;
use winddown_core::model::{Origin, Source, Text};
pub use yaml::parse_text as parse_yaml;

use crate::{InputError, limits};

/// A text with its name.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub source: &'a Arc<Source>,
    pub text: &'a str,
    /// Where the text starts in its source, if it is only a part.
    pub offset: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TypeName {
    pub api_version: Text,
    pub kind: Text,
}

/// One value at the top of a text, or one item of a list.
pub(crate) struct Document<'a> {
    pub input: Input<'a>,
    pub origin: Origin,
    pub type_name: TypeName,
    body: Body<'a>,
}

enum Body<'a> {
    Json(Cow<'a, str>),
    Value(Value),
}

/// Text whose parsing is put off, so that it can be done on any thread.
pub(crate) enum Piece<'a> {
    Json(Range<usize>),
    Yaml(Range<usize>),
    /// One entry of a YAML list, from its dash on.
    YamlItem(Range<usize>),
    Parsed(Box<Document<'a>>),
}

/// What stands at the top of a text.
pub(crate) enum Top<'a> {
    Single(Piece<'a>),
    List {
        type_name: TypeName,
        items: Vec<Piece<'a>>,
    },
}

impl<'a> Input<'a> {
    pub fn whole(source: &'a Arc<Source>, text: &'a str) -> Self {
        Self {
            source,
            text,
            offset: 0,
        }
    }

    pub fn split(self) -> Result<Vec<Top<'a>>, InputError> {
        if !self.text.trim_start().starts_with(['{', '[']) {
            return Ok(yaml::split(self));
        }
        // Kubernetes reads what is nearly JSON, with a comment or a trailing comma, as YAML.
        json::split(self).or_else(|fault| {
            let parse = |top| match top {
                Top::Single(piece) => self
                    .parse(piece, None)
                    .ok()
                    .map(|it| Top::Single(Piece::Parsed(Box::new(it)))),
                list => Some(list),
            };
            let small = self.text.len() <= limits::KEPT_TEXT_BYTES;
            small
                .then(|| {
                    yaml::split(self)
                        .into_iter()
                        .map(parse)
                        .collect::<Option<_>>()
                })
                .flatten()
                .ok_or(fault)
        })
    }

    /// `of_items` is the type that a typed list gives to its items.
    pub fn parse(
        self,
        piece: Piece<'a>,
        of_items: Option<&TypeName>,
    ) -> Result<Document<'a>, InputError> {
        let of_json = |text: Cow<'a, str>, origin| {
            let type_name = of_items.map_or_else(|| json::type_name(&text), TypeName::clone);
            Document {
                input: self,
                origin,
                type_name,
                body: Body::Json(text),
            }
        };
        let mut document = match piece {
            Piece::Json(range) => of_json(self.text[range.clone()].into(), self.origin(range)),
            Piece::Yaml(range) if yaml::is_definition(&self.text[range.clone()]) => self.document(
                serde_json::json!({"kind": yaml::DEFINITION}),
                self.origin(range),
            ),
            Piece::Yaml(range) => match yaml::as_json(self, range.clone()) {
                Some(json) => of_json(json.into(), self.origin(range)),
                None => self.document(yaml::parse(self, range.clone())?, self.origin(range)),
            },
            Piece::YamlItem(range) => {
                let origin = self.origin(range.clone()).at("/0");
                match yaml::as_json(self, range.clone()).filter(|json| json.starts_with('[')) {
                    Some(list) => of_json(list[1..list.len() - 1].to_owned().into(), origin),
                    None => self.document(
                        yaml::parse(self, range)?
                            .get_mut(0)
                            .map(Value::take)
                            .unwrap_or_default(),
                        origin,
                    ),
                }
            }
            Piece::Parsed(document) => *document,
        };
        if let Some(of_items) = of_items {
            document.type_name = of_items.clone();
        }
        Ok(document)
    }

    pub fn document(self, value: Value, origin: Origin) -> Document<'a> {
        Document {
            input: self,
            origin,
            type_name: TypeName::of(&value),
            body: Body::Value(value),
        }
    }

    /// The first document that is not empty.
    pub fn first(self) -> Result<Option<Document<'a>>, InputError> {
        for top in self.split()? {
            let Top::Single(piece) = top else {
                return Err(self.error(0..0, "expected one object, not a list"));
            };
            let document = self.parse(piece, None)?;
            if !matches!(document.body, Body::Value(Value::Null)) {
                return Ok(Some(document));
            }
        }
        Ok(None)
    }

    fn origin(self, range: Range<usize>) -> Origin {
        let range = self.offset + range.start..self.offset + range.end;
        Origin {
            source: self.source.clone(),
            range,
            pointer: Text::default(),
        }
    }

    pub fn error(self, span: Range<usize>, cause: impl Into<String>) -> InputError {
        InputError::in_text(&self.source.name, self.text, span, cause)
    }
}

impl TypeName {
    fn of(value: &Value) -> Self {
        let text = |key| {
            value
                .get(key)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .trim()
                .into()
        };
        Self {
            api_version: text("apiVersion"),
            kind: text("kind"),
        }
    }

    pub fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn is_list(&self) -> bool {
        self.kind.is_empty() || self.kind.ends_with("List")
    }

    /// The type of a typed list's items, which do not repeat it.
    pub fn of_items(&self) -> Option<Self> {
        let kind = Some(self.kind.trim_end_matches("List")).filter(|kind| !kind.is_empty())?;
        Some(Self {
            api_version: self.api_version.clone(),
            kind: kind.into(),
        })
    }
}

impl<'a> Document<'a> {
    pub fn value(&self) -> Result<Cow<'_, Value>, InputError> {
        match &self.body {
            Body::Value(value) => Ok(Cow::Borrowed(value)),
            Body::Json(text) => {
                let value = serde_json::from_str(text);
                value
                    .map(Cow::Owned)
                    .map_err(|fault| json::error(self.input, self.start(), &fault))
            }
        }
    }

    /// Clean JSON takes the fast way. The slow one forgives nulls and quoting, and finds the place
    /// of a fault.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        if let Body::Json(text) = &self.body
            && let Ok(decoded) = serde_json::from_str(text)
        {
            return Ok(decoded);
        }
        decode_value(&*self.value()?).map_err(|(pointer, cause)| self.error(&pointer, cause))
    }

    pub fn error(&self, pointer: &str, cause: impl Into<String>) -> InputError {
        let start = self.start();
        let span = self
            .origin
            .at(pointer)
            .span_in(&self.input.text[start..start + self.origin.range.len()]);
        self.input
            .error(start + span.start..start + span.end, cause)
    }

    /// Whether a manifest has this in one of its strings. An object from a cluster never does.
    pub fn is_manifest_with(&self, part: &str) -> bool {
        fn holds(value: &Value, part: &str) -> bool {
            match value {
                Value::String(text) => text.contains(part),
                Value::Array(items) => items.iter().any(|it| holds(it, part)),
                Value::Object(fields) => fields.values().any(|it| holds(it, part)),
                _ => false,
            }
        }
        let find = |text: &str, part: &str| memchr::memmem::find(text.as_bytes(), part.as_bytes());
        match &self.body {
            Body::Json(text) => find(text, "\"uid\"").is_none() && find(text, part).is_some(),
            Body::Value(value) => value["metadata"]["uid"].is_null() && holds(value, part),
        }
    }

    pub fn replace_value(&mut self, value: Value) {
        self.body = Body::Value(value);
    }

    /// In the input's text.
    fn start(&self) -> usize {
        self.origin.range.start - self.input.offset
    }

    /// The items, if this is a list.
    pub fn take_items(&mut self) -> Option<Vec<Piece<'a>>> {
        if !self.type_name.is_list() {
            return None;
        }
        if let (Body::Json(_), Ok(value)) = (&self.body, self.value().map(Cow::into_owned)) {
            self.body = Body::Value(value);
        }
        let (items, prefix) = match &mut self.body {
            Body::Value(Value::Array(items)) => (std::mem::take(items), ""),
            Body::Value(Value::Object(fields)) if fields.contains_key("items") => (
                fields["items"]
                    .as_array_mut()
                    .map(std::mem::take)
                    .unwrap_or_default(),
                "/items",
            ),
            _ => return None,
        };
        let piece = |(index, item)| {
            Piece::Parsed(Box::new(
                self.input
                    .document(item, self.origin.at(&format!("{prefix}/{index}"))),
            ))
        };
        Some(items.into_iter().enumerate().map(piece).collect())
    }
}

/// The first document of a text of YAML or JSON, with its origin. Null if the text is empty.
pub fn parse_value(source: &Arc<Source>) -> Result<(Value, Origin), InputError> {
    let input = Input::whole(source, source.text.as_deref().unwrap_or_default());
    match input.first()? {
        Some(document) => Ok((document.value()?.into_owned(), document.origin)),
        None => Ok((Value::Null, input.origin(0..0))),
    }
}
