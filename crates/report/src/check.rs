//! The answer of `winddown check` as text.

use winddown_core::{
    rules::{BaselineMatch, Finding, Fix, Mending, Report, Severity},
    wording::{count, some_of},
};

use crate::{findings, page::*};

/// Of the notes of one rule.
const SHOWN_NOTES: usize = 3;

/// What the text says beyond the report.
pub struct Context {
    pub offers_fixes: bool,
    pub baseline: Option<BaselineMatch>,
    pub has_objects: bool,
    /// A file that was passed over may hold objects.
    pub is_partial: bool,
    pub shows_every_note: bool,
}

pub fn write(page: &mut Page, report: &Report, context: &Context) {
    let (notes, graver): (Vec<_>, Vec<_>) = report
        .findings
        .iter()
        .cloned()
        .partition(|it| it.severity == Severity::Note);
    findings::write(page, &graver);
    let mut by_rule = std::collections::BTreeMap::<_, Vec<_>>::new();
    notes
        .into_iter()
        .for_each(|it| by_rule.entry(it.rule).or_default().push(it));
    for (rule, notes) in by_rule {
        let is_whole = context.shows_every_note || notes.len() <= SHOWN_NOTES + 1;
        findings::write(
            page,
            if is_whole {
                &notes
            } else {
                &notes[..SHOWN_NOTES]
            },
        );
        if !is_whole {
            page.gap();
            page.text(
                0,
                FAINT,
                &format!(
                    "{} more notes like these: --select {rule} shows them all.",
                    notes.len() - SHOWN_NOTES
                ),
            );
        }
    }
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
    if let Some(BaselineMatch { known, fixed }) = context.baseline {
        let gone = format!(
            " {} of it no longer found; --write-baseline brings it up to date.",
            count(fixed, "fault")
        );
        page.text(
            0,
            PLAIN,
            &format!(
                "The baseline accepts {}.{}",
                count(known, "finding"),
                if fixed > 0 { &gone } else { "" }
            ),
        );
    }
    if report.findings.is_empty() {
        let (style, words) = match context {
            Context {
                has_objects: false, ..
            } => (WARY, "Nothing was checked: every file was passed over."),
            Context {
                baseline: Some(BaselineMatch { known: 1.., .. }),
                ..
            } => (GOOD, "No new faults found."),
            Context {
                is_partial: true, ..
            } => (GOOD, "No faults found in the files that were read."),
            _ => (GOOD, "No faults found."),
        };
        return page.text(0, style, words);
    }
    let is_fixable =
        |finding: &&Finding| !finding.edits.is_empty() && finding.severity != Severity::Note;
    let hint = match report.findings.iter().filter(is_fixable).count() {
        fixable @ 1.. if context.offers_fixes => {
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
