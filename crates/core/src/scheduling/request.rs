//! What a pod requests, as the scheduler adds it up.

use crate::model::{Behaviour, Container, PodSpec, Resize, Resources, Text, Version};

const BASIC: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// CPU in millicores, the rest in whole units.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    basic: [i64; 3],
    /// Huge pages and extended resources.
    others: Vec<(Text, i64)>,
}

impl Amounts {
    pub fn of(resources: &Resources) -> Self {
        let mut amounts = Self::default();
        for (name, quantity) in resources.iter().filter(|(name, _)| *name != "pods") {
            *amounts.entry(name) = if name == "cpu" {
                quantity.millis()
            } else {
                quantity.units()
            };
        }
        amounts
    }

    /// `resize` is given for a pod that is on a node already.
    ///
    /// Upstream: <https://github.com/kubernetes/component-helpers/blob/v0.36.2/resource/helpers.go#L151-L187>
    pub fn requested_by(spec: &PodSpec, resize: Option<&Resize>, version: Version) -> Self {
        let resize = resize.filter(|_| version.has(Behaviour::InPlaceResize));
        let (mut steady, mut sidecars, mut peak) =
            (Self::default(), Self::default(), Self::default());
        for container in &spec.containers {
            steady.add(&Self::held_by(container, resize), 1);
        }
        for container in &spec.init_containers {
            if container.is_sidecar() {
                sidecars.add(&Self::held_by(container, resize), 1);
            } else {
                let mut during = Self::of(&container.resources.requests);
                during.add(&sidecars, 1);
                peak.raise_to(&during);
            }
        }
        steady.add(&sidecars, 1);
        steady.raise_to(&peak);
        if version.has(Behaviour::PodLevelResources) {
            let whole = Self::of(&spec.resources.requests);
            let replaces =
                |name: &str| matches!(name, "cpu" | "memory") || name.starts_with("hugepages-");
            for (name, _) in spec
                .resources
                .requests
                .iter()
                .filter(|(name, _)| replaces(name))
            {
                *steady.entry(name) = whole.get(name);
            }
        }
        steady.add(&Self::of(&spec.overhead), 1);
        steady
    }

    /// Upstream: <https://github.com/kubernetes/component-helpers/blob/v0.36.2/resource/helpers.go#L299-L304>
    fn held_by(container: &Container, resize: Option<&Resize>) -> Self {
        let asked = Self::of(&container.resources.requests);
        let Some(resize) = resize else { return asked };
        let Some(held) = resize
            .containers
            .iter()
            .find(|it| it.container == container.name)
        else {
            return asked;
        };
        let mut amounts = if resize.infeasible {
            Self::default()
        } else {
            asked
        };
        amounts.raise_to(&Self::of(&held.requests));
        amounts.raise_to(&Self::of(&held.allocated));
        amounts
    }

    pub fn cpu(&self) -> i64 {
        self.basic[0]
    }

    pub fn memory(&self) -> i64 {
        self.basic[1]
    }

    pub fn get(&self, name: &str) -> i64 {
        self.iter()
            .find(|(known, _)| *known == name)
            .map_or(0, |(_, amount)| amount)
    }

    /// CPU, memory and ephemeral storage come first, even if zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        BASIC.into_iter().zip(self.basic).chain(
            self.others
                .iter()
                .map(|(name, amount)| (name.as_str(), *amount)),
        )
    }

    pub fn fits_in(&self, available: &Self) -> bool {
        self.exceeding(available) == 0
    }

    /// One bit for each entry of [`Self::iter`] that asks for more than `available` has.
    pub(super) fn exceeding(&self, available: &Self) -> u32 {
        let bit =
            |at: usize, asked: i64, has: i64| u32::from(asked > 0 && asked > has) << at.min(31);
        let basic = (0..BASIC.len()).fold(0, |bits, at| {
            bits | bit(at, self.basic[at], available.basic[at])
        });
        let others = self.others.iter().zip(BASIC.len()..);
        others.fold(basic, |bits, ((name, asked), at)| {
            bits | bit(at, *asked, available.get(name))
        })
    }

    /// Adds with `sign` 1, subtracts with -1.
    pub fn add(&mut self, other: &Self, sign: i32) {
        self.combine(other, |own, other| {
            if sign > 0 {
                own.saturating_add(other)
            } else {
                own.saturating_sub(other)
            }
        });
    }

    fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    fn combine(&mut self, other: &Self, with: impl Fn(i64, i64) -> i64) {
        for (own, other) in self.basic.iter_mut().zip(other.basic) {
            *own = with(*own, other);
        }
        for (name, amount) in &other.others {
            let own = self.entry(name);
            *own = with(*own, *amount);
        }
    }

    fn entry(&mut self, name: &Text) -> &mut i64 {
        if let Some(at) = BASIC.iter().position(|basic| basic == name) {
            return &mut self.basic[at];
        }
        let at = self
            .others
            .iter()
            .position(|(known, _)| known == name)
            .unwrap_or_else(|| {
                self.others.push((name.clone(), 0));
                self.others.len() - 1
            });
        &mut self.others[at].1
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::HeldResources;

    fn cpu(name: &str, amount: &str) -> serde_json::Value {
        json!({"name": name, "resources": {"requests": {"cpu": amount}}})
    }

    fn spec(written: serde_json::Value) -> PodSpec {
        serde_json::from_value(written).unwrap()
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_listed_before_it() {
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
        let request = |init| {
            let spec = spec(
                json!({"containers": [cpu("a", "1")], "initContainers": init, "overhead": {"cpu": "5m"}}),
            );
            Amounts::requested_by(&spec, None, Version::NEWEST).cpu()
        };
        assert_eq!(request(json!([sidecar, cpu("b", "3")])), 4005);
        assert_eq!(request(json!([cpu("b", "3"), sidecar])), 3005);
    }

    #[test]
    fn a_pod_level_request_replaces_the_containers_since_1_34() {
        let spec =
            spec(json!({"containers": [cpu("a", "1")], "resources": {"requests": {"cpu": "2"}}}));
        let request =
            |version: &str| Amounts::requested_by(&spec, None, version.parse().unwrap()).cpu();
        assert_eq!((request("1.33"), request("1.34")), (1000, 2000));
    }

    #[test]
    fn a_resize_counts_at_the_larger_size_unless_it_is_infeasible() {
        let spec = spec(json!({"containers": [cpu("a", "4")]}));
        let requests: Resources = serde_json::from_value(json!({"cpu": "1"})).unwrap();
        let containers = vec![HeldResources {
            container: "a".into(),
            allocated: requests.clone(),
            requests,
        }];
        let request = |infeasible| {
            let resize = Resize {
                infeasible,
                containers: containers.clone(),
            };
            Amounts::requested_by(&spec, Some(&resize), Version::NEWEST).cpu()
        };
        assert_eq!((request(false), request(true)), (4000, 1000));
    }
}
