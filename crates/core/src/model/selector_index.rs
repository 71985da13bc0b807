//! Finds the selectors that match a pod without trying each one.

use rustc_hash::FxHashMap;

use super::{Budget, Labels, Operator, Selector};

/// Selectors, each with its position.
type Filed<'a> = Vec<(usize, &'a Selector)>;

/// Namespaced selectors, each filed under one label that a match must have.
#[derive(Debug, Default)]
pub struct SelectorIndex<'a> {
    by_label: FxHashMap<(&'a str, &'a str, &'a str), Filed<'a>>,
    /// Selectors that only demand that some label exists.
    by_key: FxHashMap<(&'a str, &'a str), Filed<'a>>,
    /// Selectors that demand no label.
    by_namespace: FxHashMap<&'a str, Filed<'a>>,
}

impl<'a> SelectorIndex<'a> {
    /// Takes each selector with its namespace; a null selector matches nothing.
    pub fn new(selectors: impl Iterator<Item = (&'a str, Option<&'a Selector>)>) -> Self {
        let mut index = Self::default();
        for (position, (namespace, selector)) in selectors.enumerate() {
            let Some(selector) = selector else { continue };
            let filed = |key, value| {
                index
                    .by_label
                    .get(&(namespace, key, value))
                    .map_or(0, Vec::len)
            };
            let demands = selector
                .requirements
                .iter()
                .filter(|it| it.operator == Operator::In);
            match demands.min_by_key(|it| {
                it.values
                    .iter()
                    .map(|value| filed(it.key.as_str(), value.as_str()))
                    .sum::<usize>()
            }) {
                Some(rarest) => rarest.values.iter().for_each(|value| {
                    index
                        .by_label
                        .entry((namespace, &rarest.key, value))
                        .or_default()
                        .push((position, selector));
                }),
                None => {
                    let keys = selector
                        .requirements
                        .iter()
                        .filter(|it| it.operator == Operator::Exists);
                    let rarest = keys
                        .map(|it| (namespace, it.key.as_str()))
                        .min_by_key(|it| index.by_key.get(it).map_or(0, Vec::len));
                    match rarest {
                        Some(key) => index.by_key.entry(key).or_default(),
                        None => index.by_namespace.entry(namespace).or_default(),
                    }
                    .push((position, selector));
                }
            }
        }
        index
    }

    /// Matches as the Eviction API does, where an empty selector takes every pod of its namespace.
    pub fn of_budgets(budgets: &'a [Budget]) -> Self {
        Self::new(budgets.iter().map(|budget| {
            (
                budget.meta.namespace.as_str(),
                budget.spec.selector.as_ref(),
            )
        }))
    }

    /// The positions of the matching selectors, ascending.
    pub fn matching(&self, namespace: &str, labels: &Labels) -> Vec<usize> {
        let by_label: &FxHashMap<(&str, &str, &str), _> = &self.by_label;
        let filed = labels
            .iter()
            .filter_map(|(key, value)| by_label.get(&(namespace, key, value)));
        let by_key: &FxHashMap<(&str, &str), _> = &self.by_key;
        let keyed = labels
            .iter()
            .filter_map(|(key, _)| by_key.get(&(namespace, key)));
        let candidates = filed
            .chain(keyed)
            .chain(self.by_namespace.get(namespace))
            .flatten();
        let mut found: Vec<usize> = candidates
            .filter(|(_, selector)| selector.matches(labels))
            .map(|(position, _)| *position)
            .collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}
