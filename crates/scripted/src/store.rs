//! Objects, and every change to them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::sync::watch;
use winddown_input::Kind;

use crate::Call;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    plural: String,
    namespace: String,
    name: String,
}

impl Key {
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let kind = text(&object["kind"]);
        let known = Kind::ALL.iter().find(|it| it.name() == kind);
        Self {
            plural: known.map_or(format!("{}s", kind.to_lowercase()), |it| it.plural().into()),
            namespace: text(&object["metadata"]["namespace"]),
            name: text(&object["metadata"]["name"]),
        }
    }

    pub fn asked_by(call: &Call) -> Self {
        Self {
            plural: call.resource.split('/').next().unwrap_or_default().into(),
            namespace: call.namespace.clone(),
            name: call.name.clone(),
        }
    }
}

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Key, Value>,
    /// A resourceVersion is a length of this.
    history: Vec<(&'static str, Key, Value)>,
    pub changed: watch::Sender<()>,
}

impl Store {
    pub fn get(&self, key: &Key) -> Option<&Value> {
        self.objects.get(key)
    }

    pub fn named(&self, plural: &str, name: &str) -> Option<Key> {
        let mut keys = self.objects.keys();
        keys.find(|it| it.plural == plural && it.name == name)
            .cloned()
    }

    pub fn all(&self, plural: &str) -> impl Iterator<Item = &Value> {
        let found = self.objects.iter().filter(move |it| it.0.plural == plural);
        found.map(|(_, object)| object)
    }

    pub fn history_of(&self, plural: &str) -> impl Iterator<Item = (&str, &Value)> {
        let found = self.history.iter().filter(move |it| it.1.plural == plural);
        found.map(|(change, _, object)| (*change, object))
    }

    pub fn put(&mut self, key: Key, object: Value) -> Value {
        let change = match self.objects.contains_key(&key) {
            true => "MODIFIED",
            false => "ADDED",
        };
        let object = self.record(change, &key, object);
        self.objects.insert(key, object.clone());
        object
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(object) = self.objects.remove(key) {
            self.record("DELETED", key, object);
        }
    }

    fn record(&mut self, change: &'static str, key: &Key, mut object: Value) -> Value {
        object["metadata"]["resourceVersion"] = (self.history.len() + 1).to_string().into();
        self.history.push((change, key.clone(), object.clone()));
        self.changed.send_replace(());
        object
    }

    pub fn list(&self, call: &Call) -> Value {
        let found = self.objects.iter().filter(|it| selects(call, it.0, it.1));
        let items: Vec<_> = found.map(|(_, object)| object).collect();
        let version = self.history.len().to_string();
        json!({"kind": "List", "apiVersion": "v1", "metadata": {"resourceVersion": version}, "items": items})
    }

    /// The lines of a watch since that version, and the version that they reach.
    pub fn changes(&self, call: &Call, since: usize) -> (String, usize) {
        let changes = self.history[since..].iter();
        let lines = changes
            .filter(|(_, key, object)| selects(call, key, object))
            .map(|(change, _, object)| format!("{{\"type\":\"{change}\",\"object\":{object}}}\n"));
        (lines.collect(), self.history.len())
    }
}

fn selects(call: &Call, key: &Key, object: &Value) -> bool {
    let has_field = |(field, value): (&str, &str)| {
        let found = object.pointer(&format!("/{}", field.replace('.', "/")));
        found.is_some_and(|it| it == value)
    };
    let field = call.parameter("fieldSelector");
    key.plural == call.resource
        && (call.namespace.is_empty() || key.namespace == call.namespace)
        && field
            .and_then(|it| it.split_once('='))
            .is_none_or(has_field)
}
