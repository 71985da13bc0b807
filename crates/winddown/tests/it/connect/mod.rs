//! Gives winddown and real kubectl the same kubeconfig and flags, and expects the same of both.

mod credentials;
mod flags;
mod mock;
mod proxies;
mod servers;
mod testbed;

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
};

use serde_json::{Value, json};
use winddown_testbed::Options;

use crate::support::*;
use mock::Mock;

/// No output may have this, so every token in these tests does.
const SECRET: &str = "s3cret";

fn certificate(file: &str) -> PathBuf {
    repository()
        .join("crates/winddown/tests/it/connect/certificates")
        .join(file)
}

/// One of the two programs, with a home of its own.
struct Client {
    kubectl: Option<PathBuf>,
    home: Folder,
}

/// Runs `test` with kubectl first, so that a wrong expectation shows as such.
fn with_each_client(test: impl Fn(&Client)) {
    let installed = Options::new().programs_folder().join("kubectl");
    let kubectl = installed.exists().then_some(installed);
    if kubectl.is_none() {
        let half = format!("kubectl's half of {}", thread::current().name().unwrap());
        winddown_testbed::skip(&half, "kubectl is not installed");
    }
    for kubectl in kubectl.map(Some).into_iter().chain([None]) {
        println!("With {kubectl:?}");
        let home = Folder::with([(".kube/config", "")]);
        for file in fs::read_dir(certificate("")).unwrap().flatten() {
            fs::copy(file.path(), home.path().join(file.file_name())).unwrap();
        }
        test(&Client { kubectl, home });
    }
}

fn kubeconfig(cluster: &Value, user: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "main",
        "clusters": [{"name": "main", "cluster": cluster}],
        "users": [{"name": "main", "user": user}],
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
    })
}

fn token() -> Value {
    json!({"token": SECRET})
}

impl Client {
    fn configure(&self, cluster: &Value, user: &Value) -> &Self {
        let config = kubeconfig(cluster, user);
        self.home.write(".kube/config", config.to_string());
        self
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.home.path().join(file)).unwrap_or_default()
    }

    /// Lists the nodes. Words such as `NAME=value` set variables, and the others are flags.
    fn run(&self, words: &str) -> Run {
        let (mut command, verb) = match &self.kubectl {
            Some(kubectl) => (Command::new(kubectl), "get --raw /api/v1/nodes"),
            None => (Command::new(PROGRAM), "snapshot"),
        };
        let (variables, flags): (Vec<_>, Vec<_>) = words
            .split_whitespace()
            .partition(|word| word.contains('=') && !word.starts_with('-'));
        let run = Run::of(
            command
                .args(verb.split(' ').chain(flags))
                .env_clear()
                .env("PATH", env::var_os("PATH").unwrap())
                .env("HOME", self.home.path())
                .envs(variables.iter().filter_map(|it| it.split_once('=')))
                .stdin(Stdio::null())
                .current_dir(self.home.path()),
        );
        let is_leaked = run.stdout.contains(SECRET) || run.stderr.contains(SECRET);
        assert!(self.kubectl.is_some() || !is_leaked, "{run:#?}");
        run
    }

    #[track_caller]
    fn connects(&self, words: &str) {
        let run = self.run(words);
        assert_eq!(run.code, 0, "{words}: {run:#?}");
    }

    /// Only winddown's error has to have the phrase.
    #[track_caller]
    fn fails(&self, words: &str, phrase: &str) {
        let run = self.run(words);
        match self.kubectl {
            Some(_) => assert_eq!(run.code, 1, "{words}: {run:#?}"),
            None => run.assert_refused(&[phrase]),
        }
    }
}

/// A user whose plugin runs this script, and adds a line to the file `runs`.
fn plugin(script: &str) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "command": "sh", "args": ["-c", format!("echo >>runs; {script}")],
    }})
}

fn exec_credential(status: Value) -> String {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}).to_string()
}
