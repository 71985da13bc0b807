//! Phrases that messages share.

use std::fmt::Display;

/// "1 pod", "3 pods".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a", "a and b", "a, b, c and 9 more".
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const NAMED: usize = 3;
    let mut items = items.into_iter();
    let mut names: Vec<String> = items
        .by_ref()
        .take(NAMED + 1)
        .map(|item| item.to_string())
        .collect();
    if let more @ 1.. = items.count() {
        names[NAMED] = format!("{} more", more + 1);
    }
    match names.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}

/// The known name that is most like a mistyped one.
pub fn nearest<T: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    known
        .into_iter()
        .min_by_key(|name| strsim::damerau_levenshtein(typed, name.as_ref()))
}

/// A name that the user gave and the input does not hold.
#[derive(Debug, thiserror::Error)]
#[error("no {what} named {name:?}{}", nearest.as_ref().map(|name| format!("; the nearest is {name:?}")).unwrap_or_default())]
pub struct NotFound {
    pub what: &'static str,
    pub name: String,
    pub nearest: Option<String>,
}

impl NotFound {
    pub fn among<T: AsRef<str>>(
        what: &'static str,
        name: &str,
        known: impl IntoIterator<Item = T>,
    ) -> Self {
        Self {
            what,
            name: name.to_owned(),
            nearest: nearest(name, known).map(|name| name.as_ref().to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lists_are_cut_but_never_by_one() {
        assert_eq!(some_of(1..=1), "1");
        assert_eq!(some_of(1..=4), "1, 2, 3 and 4");
        assert_eq!(some_of(1..=5), "1, 2, 3 and 2 more");
    }
}
