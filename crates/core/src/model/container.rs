//! Containers and their preStop hooks.

use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::{Resources, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Text,
    pub image: Text,
    /// Only the flags that [`read_flags`] keeps.
    #[serde(deserialize_with = "flags")]
    pub command: Vec<Text>,
    /// Only the flags that [`read_flags`] keeps.
    #[serde(deserialize_with = "flags")]
    pub args: Vec<Text>,
    pub resources: ResourceNeeds,
    pub ports: Vec<Port>,
    pub restart_policy: Text,
    pub lifecycle: Lifecycle,
    pub startup_probe: Option<Box<Probe>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    initial_delay_seconds: i32,
    period_seconds: Option<i32>,
    failure_threshold: Option<i32>,
}

impl Probe {
    /// How long it may fail before the kubelet restarts the container.
    pub fn longest_seconds(&self) -> i64 {
        let (period, failures) = (
            self.period_seconds.unwrap_or(10),
            self.failure_threshold.unwrap_or(3),
        );
        i64::from(self.initial_delay_seconds) + i64::from(period) * i64::from(failures)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ResourceNeeds {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Text,
    pub container_port: i32,
    pub host_port: i32,
    #[serde(rename = "hostIP")]
    pub host_ip: Text,
    pub protocol: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub pre_stop: Option<Box<Hook>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub exec: Option<ExecHook>,
    pub sleep: Option<SleepHook>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ExecHook {
    pub command: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct SleepHook {
    pub seconds: i64,
}

impl Container {
    /// For an init container: whether it keeps running beside the main ones.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/api/v1/pod/util.go#L392-L397>
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    pub fn pre_stop(&self) -> Option<&Hook> {
        self.lifecycle.pre_stop.as_deref()
    }

    /// The value of a flag in [`READ_FLAGS`], named without its dashes.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let mut flags = self.command.iter().chain(&self.args).rev();
        flags.find_map(|flag| {
            flag.strip_prefix("--")?
                .strip_prefix(name)?
                .strip_prefix('=')
        })
    }
}

impl Hook {
    /// Whole seconds for which the hook is sure to sleep. `None` if it does not, or only on a
    /// condition.
    pub fn sleep_seconds(&self) -> Option<i64> {
        if let Some(sleep) = &self.sleep {
            return Some(sleep.seconds);
        }
        let command = &self.exec.as_ref()?.command;
        let script = match command
            .iter()
            .position(|word| word.starts_with('-') && word.ends_with('c'))
        {
            Some(flag) if command[0].ends_with("sh") => command.get(flag + 1)?.to_string(),
            _ => command.join(" "),
        };
        let (mut depth, mut sleeps) = (0, Vec::new());
        for statement in script.replace("&&", ";").split([';', '\n']) {
            match statement.split_whitespace().collect::<Vec<_>>()[..] {
                ["if" | "while" | "until" | "for" | "case", ..] => depth += 1,
                ["fi" | "done" | "esac", ..] => depth -= 1,
                [program, time] | ["exec", program, time]
                    if depth == 0 && program.rsplit('/').next() == Some("sleep") =>
                {
                    sleeps.extend(sleep_argument(time));
                }
                _ => {}
            }
        }
        (!sleeps.is_empty()).then(|| sleeps.iter().sum::<f64>() as i64)
    }
}

fn sleep_argument(text: &str) -> Option<f64> {
    let text = text.trim_matches(['"', '\'']);
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)];
    let (number, unit) = units
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1.0));
    number
        .parse::<f64>()
        .ok()
        .filter(|number| *number >= 0.0)
        .map(|number| number * unit)
}

/// The container flags that winddown reads, all cluster-autoscaler's. Others can hold secrets and
/// are dropped.
pub const READ_FLAGS: [&str; 12] = [
    "blocking-system-pod-distruption-timeout",
    "cordon-node-before-terminating",
    "daemonset-eviction-for-occupied-nodes",
    "drain-priority-config",
    "expendable-pods-priority-cutoff",
    "max-drain-parallelism",
    "max-graceful-termination-sec",
    "max-pod-eviction-time",
    "min-replica-count",
    "skip-nodes-with-custom-controller-pods",
    "skip-nodes-with-local-storage",
    "skip-nodes-with-system-pods",
];

/// Those of a command line's flags that are in [`READ_FLAGS`], each as `--name=value`.
pub fn read_flags<T: AsRef<str>>(words: &[T]) -> Vec<Text> {
    let flag = |(index, word): (usize, &T)| {
        let written = word.as_ref().strip_prefix("--")?;
        let (name, value) = written.split_once('=').unwrap_or_else(|| {
            let next = words
                .get(index + 1)
                .map(T::as_ref)
                .filter(|next| !next.starts_with("--"));
            (written, next.unwrap_or("true"))
        });
        READ_FLAGS
            .contains(&name)
            .then(|| super::format_text!("--{name}={value}"))
    };
    words.iter().enumerate().filter_map(flag).collect()
}

fn flags<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Text>, D::Error> {
    Ok(read_flags(&Vec::<Text>::deserialize(deserializer)?))
}

/// For a list of which only "has it any entry" matters.
pub(super) fn is_not_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(!Vec::<IgnoredAny>::deserialize(deserializer)?.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sleep(command: &[&str]) -> Option<i64> {
        let exec = ExecHook {
            command: command.iter().copied().map(Text::from).collect(),
        };
        Hook {
            exec: Some(exec),
            sleep: None,
        }
        .sleep_seconds()
    }

    #[test]
    fn sleeps_in_commands_are_added_up() {
        assert_eq!(sleep(&["/bin/sleep", "45"]), Some(45));
        assert_eq!(
            sleep(&["sh", "-ec", "sleep 1m && nginx -s quit; sleep 2.5"]),
            Some(62)
        );
    }

    #[test]
    fn a_sleep_that_may_not_happen_is_not_counted() {
        assert_eq!(
            sleep(&["sh", "-c", "while pgrep nginx; do\n sleep 60\n done"]),
            None
        );
        assert_eq!(sleep(&["sh", "-c", "sleep $DELAY; sleep 60 &"]), None);
    }
}
