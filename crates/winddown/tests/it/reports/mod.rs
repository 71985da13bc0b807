//! `-o html` in a real browser, and `-o sarif` against the standard's schema.
//! `scripts/install-browser` installs both.

mod html;
mod json;
mod sarif;

use std::{path::Path, process::Command, thread};

use serde_json::Value;

use crate::support::{Folder, Run};

/// A name that would run, or close its element, if a page took it for markup.
const MARKUP: &str = "</script></pre><img src=x onerror=document.title=1>\"'&lt;";
const LOG: &str = "crates/winddown/tests/recordings/logs/class-only-1.34/kubelet.log";

/// Reports the test as skipped if the file is missing.
fn is_installed(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    if !path.exists() {
        let obstacle = format!(
            "{} is missing; scripts/install-browser installs it",
            path.display()
        );
        winddown_testbed::skip(thread::current().name().unwrap(), &obstacle);
    }
    path.exists()
}

/// For each document, how it breaks the schema.
fn schema_errors(schema: &Path, documents: &[Value]) -> Value {
    const VALIDATE: &str = "import json, sys, jsonschema
schema, documents = (json.load(open(name)) for name in sys.argv[1:])
validator = jsonschema.Draft7Validator(schema, format_checker=jsonschema.FormatChecker())
print(json.dumps([[error.message for error in validator.iter_errors(it)] for it in documents]))";
    let folder = Folder::with([("documents.json", Value::from(documents).to_string())]);
    // Debian's own Python, which sees Debian's packages.
    let mut python = Command::new("/usr/bin/python3");
    Run::of(
        python
            .args(["-c", VALIDATE])
            .arg(schema)
            .arg(folder.path().join("documents.json")),
    )
    .json()
}
