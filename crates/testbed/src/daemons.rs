//! The long-running programs of a testbed, each with a log.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::sandbox::home;
use crate::uptime;

#[derive(Default)]
pub(crate) struct Daemons(Mutex<BTreeMap<&'static str, Child>>);

impl Daemons {
    pub(crate) fn start(&self, program: &'static str, arguments: &[String]) {
        self.start_from(program, Path::new(program), arguments);
    }

    pub(crate) fn start_from(&self, program: &'static str, file: &Path, arguments: &[String]) {
        let mut running = locked(&self.0);
        assert!(
            !running.contains_key(program),
            "{program} is already running"
        );
        self.remark(&format!("starting {program}"));
        let log = || open_log(program);
        let child = Command::new(file)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(log())
            .stderr(log())
            .spawn();
        running.insert(
            program,
            child.unwrap_or_else(|error| panic!("cannot start {program}: {error}")),
        );
    }

    /// Adds a line to the testbed's own log.
    pub(crate) fn remark(&self, text: &str) {
        writeln!(open_log("testbed"), "{:.2} {text}", uptime()).expect("cannot write to the log");
    }

    pub(crate) fn kill(&self, program: &str) {
        let mut child = locked(&self.0)
            .remove(program)
            .unwrap_or_else(|| panic!("{program} is not running"));
        child
            .kill()
            .and_then(|()| child.wait())
            .unwrap_or_else(|error| panic!("cannot kill {program}: {error}"));
    }

    pub(crate) fn pid(&self, program: &str) -> u32 {
        locked(&self.0)
            .get(program)
            .unwrap_or_else(|| panic!("{program} is not running"))
            .id()
    }

    /// The programs that ended without being stopped here.
    pub(crate) fn ended(&self) -> Vec<&'static str> {
        let mut running = locked(&self.0);
        running
            .iter_mut()
            .filter_map(|(program, child)| child.try_wait().ok()?.map(|_| *program))
            .collect()
    }
}

fn open_log(program: &str) -> File {
    File::options()
        .append(true)
        .create(true)
        .open(log_path(program))
        .expect("cannot open a log")
}

pub(crate) fn log_path(program: &str) -> PathBuf {
    home(&format!("{program}.log"))
}

/// A panic on one thread already fails the test; it need not hide behind a second one.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a command to its end, and returns what it printed.
#[track_caller]
pub(crate) fn output_of(command: &mut Command) -> String {
    match command.output() {
        Ok(output) if output.status.success() => {
            String::from_utf8_lossy(&output.stdout).into_owned()
        }
        Ok(output) => panic!(
            "{command:?} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        ),
        Err(error) => panic!("cannot run {command:?}: {error}"),
    }
}

/// Writes a file, and the folders above it.
pub(crate) fn write(path: &Path, text: impl ToString) {
    let written = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, text.to_string()));
    written.unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}
