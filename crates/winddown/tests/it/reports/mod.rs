//! `-o html` in a real browser, and `-o sarif` against the standard's schema. `scripts/install-browser` installs both.

mod html;
mod sarif;

use std::{path::Path, thread};

/// A name that would run, or close its element, if a page took it for markup.
const MARKUP: &str = "</script></pre><img src=x onerror=document.title=1>\"'&lt;";
const LOG: &str = "crates/winddown/tests/it/replay/recordings/class-only-1.34/kubelet.log";

/// Reports the test as skipped if the file is missing.
fn is_installed(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    if !path.exists() {
        let obstacle = format!("{} is missing; scripts/install-browser installs it", path.display());
        winddown_testbed::skip(thread::current().name().unwrap(), &obstacle);
    }
    path.exists()
}
