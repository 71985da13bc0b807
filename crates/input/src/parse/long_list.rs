//! Finds the items of one long JSON list on every core.
//!
//! Where an item starts is known only once the one before has been read. So each thread first notes the objects that
//! it finds in its own stretch of the text. Some are no items, but an object that starts where an item does is that item.

use std::ops::Range;

use rayon::prelude::*;
use serde::de::IgnoredAny;

use super::{TypeName, json::Outline};

pub(super) const STRETCH_BYTES: usize = 1 << 20;

/// `None` if the text is anything but one valid list.
pub(super) fn split(text: &str, stretch: usize) -> Option<(TypeName, Vec<Range<usize>>)> {
    let past = |at: usize, mark: &str| {
        let start = text.len() - text[at..].trim_start_matches([' ', '\t', '\r', '\n']).len();
        text[start..].starts_with(mark).then_some(start + mark.len())
    };
    let key = text[..text.floor_char_boundary(STRETCH_BYTES)].find(r#""items""#)?;
    let first = past(past(past(key, r#""items""#)?, ":")?, "[")?;
    type_of_list(&text[..first], "]}")?;

    let stretches = (first..text.len()).into_par_iter().step_by(stretch);
    let found: Vec<_> = stretches.flat_map_iter(|start| objects_in(text, start..start + stretch)).collect();
    let (mut found, mut items, mut next) = (found.into_iter().peekable(), Vec::new(), Some(first));
    while let Some(at) = next {
        let start = past(at, "")?;
        while found.next_if(|object| object.start < start).is_some() {}
        let item = found.next_if(|object| object.start == start).or_else(|| value_at(text, start).ok())?;
        next = past(item.end, ",");
        items.push(item);
    }
    let rest = Some(&text[items.last()?.end..]).filter(|rest| rest.len() <= STRETCH_BYTES)?;
    Some((type_of_list(&text[..first], rest)?, items))
}

/// If the text is a list, and the gap between `before` and `after` is where its items go.
fn type_of_list(before: &str, after: &str) -> Option<TypeName> {
    let hollow = format!("{before}{{}}{after}");
    let Outline { type_name, items } = serde_json::from_str(&hollow).ok()?;
    let is_gap = matches!(items?[..], [item] if item.get().as_ptr() == hollow[before.len()..].as_ptr());
    (is_gap && type_name.is_list()).then_some(type_name)
}

fn value_at(text: &str, start: usize) -> serde_json::Result<Range<usize>> {
    let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<IgnoredAny>();
    values.next().unwrap_or_else(|| serde_json::from_str(""))?;
    Ok(start..start + values.byte_offset())
}

/// The outermost whole objects. No byte is read twice, whatever the text.
fn objects_in(text: &str, stretch: Range<usize>) -> Vec<Range<usize>> {
    let text = &text[..text.floor_char_boundary(stretch.end)];
    let (mut objects, mut at) = (Vec::new(), text.ceil_char_boundary(stretch.start));
    while let Some(start) = text[at..].find('{').map(|offset| at + offset) {
        match value_at(text, start) {
            Ok(object) => {
                at = object.end;
                objects.push(object);
            }
            // A brace inside a string.
            Err(fault) if fault.is_syntax() && fault.line() == 1 => {
                at = text.ceil_char_boundary(start + fault.column().max(1));
            }
            Err(_) => break,
        }
    }
    objects
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let text = || r#"[{}\[\]",:\\é1 ]{0,6}|items"#;
        prop_oneof![text().prop_map(Value::from), Just(json!(1))].prop_recursive(3, 20, 4, move |inner| {
            let fields = prop::collection::vec((text(), inner.clone()), 0..4).prop_map(Value::from_iter);
            prop_oneof![3 => fields, 1 => prop::collection::vec(inner, 0..4).prop_map(Value::from)]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn finds_the_items_wherever_the_stretches_begin(
            items in prop::collection::vec(values(), 1..12), stretch in 1..200usize, is_pretty: bool, cut in 1..200usize,
        ) {
            let list = json!({"apiVersion": "v1", "items": items, "kind": "PodList"});
            let text = if is_pretty { format!("{list:#}") } else { list.to_string() };
            let (type_name, ranges) = split(&text, stretch).unwrap();
            let read: Vec<Value> = ranges.into_iter().map(|range| serde_json::from_str(&text[range]).unwrap()).collect();
            prop_assert_eq!((type_name.kind.as_str(), read), ("PodList", items));
            prop_assert!(split(&text[..text.floor_char_boundary(text.len().saturating_sub(cut))], stretch).is_none());
        }
    }

    #[test]
    fn leaves_all_but_one_list_alone() {
        for text in [
            r#"{"spec": {"items": [{}]}}"#,
            r#"{"items": [{}], "kind": "Inventory"}"#,
            r#"{"items": [{}]} {"items": [{}]}"#,
            r#"{"items": [{}], "items": [{}]}"#,
            r#"{"items": [{},]}"#,
            r#"{"items": [{} {}]}"#,
        ] {
            assert!(split(text, 4).is_none(), "{text}");
        }
    }
}
