//! The answer of `winddown check` as text.

use winddown_core::{
    rules::{Finding, Fix, Mending, Report, Severity},
    wording::{count, some_of},
};

use crate::{findings, page::*};

pub fn write(page: &mut Page, report: &Report, offers_fixes: bool) {
    findings::write(page, &report.findings);
    findings::assumptions(page, &report.assumptions);
    page.gap();
    let of = |severity| {
        report
            .findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    };
    let counts = [
        (Severity::Error, "error"),
        (Severity::Warning, "warning"),
        (Severity::Note, "note"),
    ];
    let counts = counts
        .into_iter()
        .filter(|(it, _)| of(*it) > 0)
        .map(|(it, noun)| count(of(it), noun));
    if report.findings.is_empty() {
        return page.text(0, GOOD, "No faults found.");
    }
    let is_fixable =
        |finding: &&Finding| !finding.edits.is_empty() && finding.severity != Severity::Note;
    let hint = match report.findings.iter().filter(is_fixable).count() {
        fixable @ 1.. if offers_fixes => {
            format!(" --diff shows how to fix {fixable}; `winddown explain RULE` says more.")
        }
        _ => " `winddown explain RULE` says more.".to_owned(),
    };
    page.text(0, STRONG, &format!("Found {}.{hint}", some_of(counts)));
}

/// What each fix does. The diffs are printed apart, since they must reach `patch` byte for byte.
pub fn fixes(page: &mut Page, mending: &Mending) {
    for fix in &mending.fixes {
        let is_written = |name: &String| {
            mending
                .files
                .iter()
                .any(|file| file.file == *name && file.written)
        };
        let (style, word) = match &fix.withheld {
            Some(_) => (WARY.bold(), "no fix"),
            None if !fix.files.is_empty() && fix.files.iter().all(is_written) => {
                (GOOD.bold(), "fixed")
            }
            None => (ACCENT.bold(), "fix"),
        };
        page.gap();
        page.line([(style, format!("{word}[{}]", fix.rule))]);
        details(page, fix);
    }
    if mending.fixes.is_empty() {
        page.text(0, PLAIN, "No finding has an automatic fix.");
    }
    page.gap();
}

fn details(page: &mut Page, fix: &Fix) {
    page.text(2, PLAIN, &fix.message);
    fix.withheld
        .iter()
        .for_each(|why| page.paragraph((ACCENT, "  withheld: "), PLAIN, why));
    fix.files
        .iter()
        .for_each(|file| page.line([(ACCENT, "  file: "), (PLAIN, file)]));
    for patch in &fix.patches {
        page.paragraph((ACCENT, "  by hand: "), PLAIN, &patch.instruction);
        patch
            .lines
            .iter()
            .for_each(|line| page.line([(PLAIN, "    "), (GOOD, line)]));
    }
    fix.side_effects
        .iter()
        .for_each(|effect| page.paragraph((ACCENT, "  effect: "), PLAIN, effect));
}

/// For a terminal.
pub fn diff(page: &mut Page, diff: &str) {
    for line in diff.lines() {
        let style = match line.as_bytes() {
            [b'-', b'-', b'-', b' ', ..] | [b'+', b'+', b'+', b' ', ..] => STRONG,
            [b'+', ..] => GOOD,
            [b'-', ..] => BAD,
            [b'@', ..] => ACCENT,
            _ => PLAIN,
        };
        page.line([(style, line)]);
    }
}
