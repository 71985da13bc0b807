//! Moves a test, or a whole program, into a testbed.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{self, ExitCode, Stdio};
use std::{env, thread};

use crate::sandbox::{self, Sandbox};
use crate::{Bed, Options};

/// Tells the inner process which of the test's calls to [`run`] it is there for.
const CALL: &str = "TESTBED_CALL";
/// Written after the body returns; an exit status alone would also pass when no test matched.
const PASSED: &str = "passed";
/// The exit code of a Rust program that panicked.
const PANICKED: i32 = 101;

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

/// Runs `body` in a testbed of its own. Call it on the thread of a `#[test]`.
///
/// The test is started again in a new process, so whatever precedes this call runs twice. Without
/// root or the programs the test is skipped with a message, unless `CI` is `true`, when it fails.
pub fn run(options: Options, body: impl FnOnce(&Bed)) {
    let call = CALLS.replace(CALLS.get() + 1).to_string();
    if sandbox::inside() {
        if env::var(CALL).expect("testbeds do not nest") == call {
            run_body(options, body);
        }
        return;
    }
    let test = thread::current()
        .name()
        .expect("call `run` on the test's own thread")
        .to_owned();
    match sandbox::obstacle(&options) {
        Some(obstacle) => skip(&test, &obstacle),
        None => {
            run_again_inside(&options, &test, &call).expect("cannot make the testbed's namespaces")
        }
    }
}

fn run_body(options: Options, body: impl FnOnce(&Bed)) -> ! {
    let limit = options.time_limit;
    thread::spawn(move || {
        thread::sleep(limit);
        eprintln!("The test is still running after its time limit of {limit:?}");
        process::exit(1);
    });
    let bed = Bed::start(options);
    body(&bed);
    fs::write(sandbox::home(PASSED), "").expect("cannot record the result");
    process::exit(0)
}

fn run_again_inside(options: &Options, test: &str, call: &str) -> io::Result<()> {
    let sandbox = Sandbox::create()?;
    let arguments = [
        test,
        "--exact",
        "--include-ignored",
        "--nocapture",
        "--quiet",
    ]
    .map(Into::into);
    let (output, sink) = io::pipe()?;
    let mut inner = sandbox
        .reenter(options, arguments.into())?
        .env(CALL, call)
        .stdin(Stdio::null())
        .stdout(sink.try_clone()?)
        .stderr(sink)
        .spawn()?;
    // Through `println!`, so that the test runner captures it like any test's output.
    for line in BufReader::new(output).split(b'\n') {
        println!("{}", String::from_utf8_lossy(&line?));
    }
    let status = inner.wait()?;
    assert!(
        sandbox.folder.join(PASSED).exists(),
        "failed in the testbed ({status}); the cause is above, and TESTBED_KEEP=1 keeps the whole logs\n{}",
        sandbox.log_tails()
    );
    Ok(())
}

/// Reports a test that cannot run here. In CI that is a failure.
pub fn skip(test: &str, obstacle: &str) {
    assert!(
        !env::var("CI").is_ok_and(|ci| ci == "true"),
        "CI may not skip a test, but {obstacle}"
    );
    let line = format!("SKIPPED {test}, because {obstacle}\n");
    // Not `eprintln!`: the runner hides that for a test that does not fail.
    io::stderr()
        .write_all(line.as_bytes())
        .expect("cannot report the skip");
    if let Some(list) = env::var_os("TESTBED_SKIP_LIST") {
        let list = File::options().append(true).create(true).open(list);
        list.and_then(|mut list| list.write_all(line.as_bytes()))
            .expect("cannot write to TESTBED_SKIP_LIST");
    }
}

/// Runs `body` in a testbed, by starting the current program again with the same arguments. For a
/// `main`.
pub fn run_program(
    options: Options,
    body: impl FnOnce(&Bed) -> io::Result<ExitCode>,
) -> io::Result<ExitCode> {
    if sandbox::inside() {
        if sandbox::home("kubeconfig").exists() {
            return Err(io::Error::other("testbeds do not nest"));
        }
        return body(&Bed::start(options));
    }
    if let Some(obstacle) = sandbox::obstacle(&options) {
        return Err(io::Error::other(obstacle));
    }
    let sandbox = Sandbox::create()?;
    let status = sandbox
        .reenter(&options, env::args_os().skip(1).collect())?
        .status()?;
    if status.code() == Some(PANICKED) {
        eprint!("{}", sandbox.log_tails());
    }
    Ok(status
        .code()
        .map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
