//! Priority classes, and the API server's priority admission.

use serde::Deserialize;

use super::{Meta, Origin, PodSpec, Text};

/// The value of `system-cluster-critical`, from which on a pod is critical.
///
/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/apis/scheduling/types.go#L30-L32>
pub const CRITICAL_PRIORITY: i32 = 2_000_000_000;
pub const NODE_CRITICAL_PRIORITY: i32 = 2_000_001_000;
/// The most that a class outside `system-` may have.
pub const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;
const PREEMPTS: &str = "PreemptLowerPriority";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub value: i32,
    pub global_default: bool,
    pub preemption_policy: Text,
    #[serde(skip)]
    pub origin: Origin,
}

/// Why the API server refuses an object, in its own words.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Refusal {
    #[error("no PriorityClass with name {0} was found")]
    UnknownClass(Text),
    #[error(
        "the integer value of priority ({given}) must not be provided in pod spec; priority admission controller \
         computed {computed} from the given PriorityClass name"
    )]
    WrongNumber { given: i32, computed: i32 },
    #[error(
        "the string value of PreemptionPolicy ({given}) must not be provided in pod spec; priority admission \
         controller computed {computed} from the given PriorityClass name"
    )]
    WrongPolicy { given: Text, computed: Text },
    #[error("maximum allowed value of a user defined priority is 1000000000")]
    ValueTooHigh,
    #[error("priority class names with 'system-' prefix are reserved for system use only")]
    ReservedName,
    #[error("PriorityClass {0} is already marked as default. Only one default can exist")]
    SecondDefault(Text),
}

/// The cluster's classes by name, the two built-in ones included.
#[derive(Clone, Debug)]
pub struct PriorityClasses(Vec<PriorityClass>);

impl Default for PriorityClasses {
    fn default() -> Self {
        let built_in = |name: &str, value| PriorityClass {
            meta: Meta {
                name: name.into(),
                ..Meta::default()
            },
            value,
            ..PriorityClass::default()
        };
        Self(vec![
            built_in("system-cluster-critical", CRITICAL_PRIORITY),
            built_in("system-node-critical", NODE_CRITICAL_PRIORITY),
        ])
    }
}

impl PriorityClasses {
    /// Adds a class, unless it is a raw manifest that the API server would refuse.
    pub fn add(&mut self, class: PriorityClass) -> Result<(), Refusal> {
        let position = self
            .0
            .binary_search_by(|known| known.meta.name.cmp(&class.meta.name));
        if !class.meta.is_admitted() {
            if class.meta.name.starts_with("system-") {
                return position
                    .ok()
                    .filter(|&at| self.0[at].value == class.value)
                    .map(drop)
                    .ok_or(Refusal::ReservedName);
            }
            if class.value > HIGHEST_USER_PRIORITY {
                return Err(Refusal::ValueTooHigh);
            }
            if let Some(first) = self
                .global_default()
                .filter(|it| class.global_default && it.meta.name != class.meta.name)
            {
                return Err(Refusal::SecondDefault(first.meta.name.clone()));
            }
        }
        match position {
            Ok(at) => self.0[at] = class,
            Err(at) => self.0.insert(at, class),
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&PriorityClass> {
        self.0
            .binary_search_by(|known| known.meta.name.as_str().cmp(name))
            .ok()
            .map(|at| &self.0[at])
    }

    pub fn iter(&self) -> impl Iterator<Item = &PriorityClass> {
        self.0.iter()
    }

    pub fn global_default(&self) -> Option<&PriorityClass> {
        self.0
            .iter()
            .filter(|class| class.global_default)
            .min_by_key(|class| class.value)
    }

    /// Writes the class's name, value and policy into a new pod, or leaves the pod alone and
    /// refuses it.
    ///
    /// Upstream, `admitPod` (an old revision, without the policy): <https://github.com/kubernetes/kubernetes/blob/e4b6dc5a70de2c18b80897d104473342bc5452e5/plugin/pkg/admission/priority/admission.go>
    pub fn admit(&self, spec: &mut PodSpec) -> Result<(), Refusal> {
        let class = match &spec.priority_class_name {
            name if name.is_empty() => self.global_default(),
            name => Some(
                self.get(name)
                    .ok_or_else(|| Refusal::UnknownClass(name.clone()))?,
            ),
        };
        let computed = class.map_or(0, |class| class.value);
        let policy = class
            .map(|class| class.preemption_policy.as_str())
            .filter(|it| !it.is_empty())
            .unwrap_or(PREEMPTS);
        if let Some(given) = spec.priority.filter(|given| *given != computed) {
            return Err(Refusal::WrongNumber { given, computed });
        }
        if !spec.preemption_policy.is_empty() && spec.preemption_policy != policy {
            return Err(Refusal::WrongPolicy {
                given: spec.preemption_policy.clone(),
                computed: policy.into(),
            });
        }
        spec.priority_class_name = class
            .map(|class| class.meta.name.clone())
            .unwrap_or_default();
        (spec.priority, spec.preemption_policy) = (Some(computed), policy.into());
        Ok(())
    }
}
