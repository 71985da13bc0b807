//! Why an input could not be read.

use std::ops::Range;

use winddown_core::model::{Excerpt, Origin};

#[derive(Debug, thiserror::Error)]
#[error("{}{cause}", place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct InputError {
    pub cause: String,
    /// The file with its line, or the endpoint.
    pub place: Option<String>,
    pub excerpt: Option<Box<Excerpt>>,
}

impl InputError {
    pub fn new(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            place: None,
            excerpt: None,
        }
    }

    /// About a whole file or endpoint.
    pub fn about(place: impl ToString, cause: impl ToString) -> Self {
        Self {
            place: Some(place.to_string()),
            ..Self::new(cause.to_string())
        }
    }

    /// About some bytes of a text.
    pub fn in_text(name: &str, text: &str, span: Range<usize>, cause: impl Into<String>) -> Self {
        Self::with_excerpt(Excerpt::new(name, text, span), cause.into())
    }

    /// About a value that was read earlier.
    pub fn at(origin: &Origin, cause: impl Into<String>) -> Self {
        match origin.excerpt() {
            Some(excerpt) => Self::with_excerpt(excerpt, cause.into()),
            None => Self::about(origin, cause.into()),
        }
    }

    fn with_excerpt(excerpt: Excerpt, cause: String) -> Self {
        Self {
            cause,
            place: Some(format!("{}:{}", excerpt.name, excerpt.line)),
            excerpt: Some(Box::new(excerpt)),
        }
    }
}
