//! A small, sorted map that is cheap to clone.

use std::{fmt, marker::PhantomData, sync::Arc};

use serde::{Deserialize, Deserializer, de};

use super::{Quantity, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Map<V>(Arc<[(Text, V)]>);

pub type Labels = Map<Text>;
/// Amounts by resource name.
pub type Resources = Map<Quantity>;

impl<V> Map<V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        self.0
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &V)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// The same for all clones of one map: a key for caching work across replicas.
    pub fn identity(&self) -> usize {
        self.0.as_ptr().addr()
    }
}

impl Labels {
    pub fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(Text::as_str)
    }
}

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

/// Of two entries with one key, the later wins.
impl<K: Into<Text>, V> FromIterator<(K, V)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<(Text, V)> = entries
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect();
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        if entries.is_empty() {
            Self::default()
        } else {
            Self(entries.into())
        }
    }
}

/// Reads the entries whose key passes `keep`, and skips the others without copying them.
pub(super) fn deserialize_filtered<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
    deserializer: D,
    keep: fn(&str) -> bool,
) -> Result<Map<V>, D::Error> {
    struct Entries<V>(fn(&str) -> bool, PhantomData<V>);

    impl<'de, V: Deserialize<'de>> de::Visitor<'de> for Entries<V> {
        type Value = Map<V>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a map")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Map<V>, A::Error> {
            let mut entries = Vec::new();
            while let Some(key) = map.next_key::<Text>()? {
                if self.0(&key) {
                    entries.push((key, map.next_value()?));
                } else {
                    map.next_value::<de::IgnoredAny>()?;
                }
            }
            Ok(entries.into_iter().collect())
        }
    }

    deserializer.deserialize_map(Entries(keep, PhantomData))
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Map<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_filtered(deserializer, |_| true)
    }
}
