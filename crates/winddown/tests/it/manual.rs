//! Runs the console examples in the README and the manual. `UPDATE_DOCS=1` rewrites their output.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::support::*;

const OPENING: &str = "```console\n$ winddown ";

fn pages() -> Vec<PathBuf> {
    let manual = fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    manual
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([repository().join("README.md")])
        .collect()
}

/// The page with each example's real output. A block that ends in `...` shows only its first lines.
fn with_real_output(page: &str, examples: &mut usize) -> String {
    let mut parts = page.split(OPENING);
    let mut rewritten = parts.next().unwrap().to_owned();
    for part in parts {
        let (arguments, rest) = part.split_once('\n').unwrap();
        let (shown, rest) = rest.split_once("```").unwrap();
        let mut output = shown.to_owned();
        if arguments.contains("--example") {
            *examples += 1;
            let run = winddown(arguments);
            assert!(run.code < 2, "{run:?}");
            output = match shown.strip_suffix("...\n") {
                Some(first) => run
                    .stdout
                    .split_inclusive('\n')
                    .take(first.lines().count())
                    .chain(["...\n"])
                    .collect(),
                None => run.stdout,
            };
        }
        rewritten += &format!("{OPENING}{arguments}\n{output}```{rest}");
    }
    rewritten
}

fn hold(path: &Path, real: &str) {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, real).unwrap();
    }
    let page = fs::read_to_string(path).unwrap();
    assert!(
        page == real,
        "{} is stale; run the tests with UPDATE_DOCS=1. Expected:\n{real}",
        path.display()
    );
}

#[test]
fn the_command_reference_is_the_programs_own_help() {
    let plans = [
        "plan shutdown",
        "plan eviction",
        "plan preemption",
        "plan drain",
        "plan roll",
    ];
    let others = [
        "check",
        "explain",
        "why",
        "replay",
        "snapshot",
        "drain",
        "roll",
        "agent",
        "controller",
        "extender",
        "completion",
    ];
    let mut page = format!("# Commands\n\n```text\n{}```\n", winddown("--help").stdout);
    for command in plans.into_iter().chain(others) {
        // The flags that find the cluster are the same for all, and stand at the top.
        let help = winddown(&format!("{command} --help")).stdout;
        let mut is_shared = false;
        let sections: Vec<&str> = help
            .trim_end()
            .split("\n\n")
            .filter(|it| {
                is_shared = it.starts_with("Cluster:") || is_shared && it.starts_with(' ');
                !is_shared
            })
            .collect();
        page += &format!(
            "\n## {command}\n\n```text\n{}\n```\n",
            sections.join("\n\n")
        );
    }
    hold(&repository().join("docs/commands.md"), &page);
}

#[test]
fn the_console_examples_show_real_output() {
    let mut examples = 0;
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let real = with_real_output(&page, &mut examples);
        hold(&path, &real);
    }
    assert!(examples > 0);
}

#[test]
fn the_picture_shows_real_output() {
    let arguments = "plan shutdown --example single-node";
    let mut command = std::process::Command::new(PROGRAM);
    command
        .args(arguments.split(' '))
        .env_clear()
        .env("CLICOLOR_FORCE", "1");
    let output = Run::of(&mut command).stdout;
    let lines = output.lines().take_while(|it| !it.contains("CriticalPods"));
    let shown = Vec::from_iter(lines.filter(|it| !it.contains(".yaml")));
    let text = format!("$ winddown {arguments}\n{}", shown.join("\n").trim_end());
    // The default is too dark to read on black.
    let picture = anstyle_svg::Term::new()
        .render_svg(&text)
        .replace("opacity: 0.4", "opacity: 0.75");
    hold(&repository().join("docs/shutdown.svg"), &picture);
}

#[test]
fn every_link_between_pages_leads_to_a_file() {
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let targets = page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(
                path.with_file_name(target).exists(),
                "{} links to {target}",
                path.display()
            );
        }
    }
}
