//! The kubelet loads a backup in its manifest folder.

use super::{Rule, Severity};

pub const RULE: Rule = Rule {
    name: "static-pod-stray-file",
    area: "Static pods",
    severity: Severity::Error,
    summary: "The kubelet loads a backup in its manifest folder",
    explanation: EXPLANATION,
};

const EXPLANATION: &str = "\
The kubelet loads every file in the folder whose name does not start with a dot, whatever its ending. With
`etcd.yaml.bak` beside `etcd.yaml`, two files describe one pod, and an edit to the real one may have no effect. A
manifest renamed to `.disabled` keeps running.

Move such files out of the folder. `--fix` never moves or deletes a file. A file that holds no pod is a note.";
