//! Runs the program as a user does.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_winddown");

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|fault| panic!("{fault} in {self:#?}"))
    }

    /// Exit code 2, with each of the phrases on standard error.
    #[track_caller]
    pub fn assert_refused(&self, phrases: &[&str]) {
        assert!(
            self.code == 2 && phrases.iter().all(|it| self.stderr.contains(it)),
            "{phrases:?} in {self:#?}"
        );
    }
}

/// Runs in the repository's root. Arguments are split at spaces.
pub fn winddown(arguments: &str) -> Run {
    Run::of(
        Command::new(PROGRAM)
            .args(arguments.split_whitespace())
            .current_dir(repository()),
    )
}

/// A temporary folder of input files, in which the program runs.
pub struct Folder(TempDir);

impl Folder {
    pub fn with<T: AsRef<[u8]>>(files: impl IntoIterator<Item = (&'static str, T)>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files
            .into_iter()
            .for_each(|(name, content)| folder.write(name, content));
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Arguments are split at spaces.
    pub fn winddown(&self, arguments: &str) -> Run {
        Run::of(
            Command::new(PROGRAM)
                .args(arguments.split_whitespace())
                .current_dir(self.path()),
        )
    }
}

/// The first node's phases, each as its start and `pod=grace` for every pod.
pub fn phases(plan: &Value) -> Vec<(i64, String)> {
    let phase = |phase: &Value| {
        let pods = phase["pods"].as_array().unwrap().iter();
        let pods: Vec<_> = pods
            .map(|it| format!("{}={}", it["pod"].as_str().unwrap(), it["graceSeconds"]))
            .collect();
        (phase["startSeconds"].as_i64().unwrap(), pods.join(" "))
    };
    plan["nodes"][0]["phases"]
        .as_array()
        .unwrap()
        .iter()
        .map(phase)
        .collect()
}

/// The folders of one kind of recording, each with what real Kubernetes did.
pub fn recordings(kind: &str) -> Vec<(String, Value)> {
    read_recordings(kind, "/observed.json")
}

/// The recordings that are one file each.
pub fn recorded_files(kind: &str) -> Vec<(String, Value)> {
    read_recordings(kind, "")
}

fn read_recordings(kind: &str, suffix: &str) -> Vec<(String, Value)> {
    let root = format!("crates/winddown/tests/recordings/{kind}");
    let case = |entry: std::io::Result<fs::DirEntry>| {
        let path = format!("{root}/{}", entry.unwrap().file_name().display());
        let json = fs::read(repository().join(path.clone() + suffix)).unwrap();
        (path, serde_json::from_slice(&json).unwrap())
    };
    let cases: Vec<_> = fs::read_dir(repository().join(&root))
        .unwrap()
        .map(case)
        .collect();
    assert!(!cases.is_empty());
    cases
}
