//! Findings, assumptions and errors as text.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use winddown_core::{
    model::Excerpt,
    rules::{Finding, Severity},
    wording::some_of,
};

use crate::page::*;

/// A finding about many files shows this many of them.
const SHOWN_PLACES: usize = 4;

pub fn write(page: &mut Page, findings: &[Finding]) {
    for finding in findings {
        let (style, word) = severity_word(finding.severity);
        page.gap();
        page.line([(style, format!("{word}[{}]", finding.rule))]);
        page.text(2, PLAIN, &finding.message);
        finding
            .places
            .iter()
            .take(SHOWN_PLACES)
            .filter_map(|place| place.excerpt())
            .for_each(|it| excerpt(page, &it));
        let is_shown = finding
            .places
            .iter()
            .any(|place| place.source.text.is_some());
        if !finding.objects.is_empty() && (!is_shown || finding.objects[0].starts_with("Node/")) {
            page.paragraph((FAINT, "  in: "), FAINT, &some_of(&finding.objects));
        }
        if !finding.environments.is_empty() {
            page.paragraph(
                (FAINT, "  environment: "),
                FAINT,
                &some_of(&finding.environments),
            );
        }
        if !finding.help.is_empty() {
            let colon = if finding.lines.is_empty() { "" } else { ":" };
            page.paragraph(
                (ACCENT, "  help: "),
                PLAIN,
                &format!("{}{colon}", finding.help),
            );
        }
        finding
            .lines
            .iter()
            .for_each(|line| page.line([(PLAIN, "          "), (GOOD, line)]));
    }
}

pub(crate) fn severity_word(severity: Severity) -> (anstyle::Style, &'static str) {
    match severity {
        Severity::Error => (BAD, "error"),
        Severity::Warning => (WARY.bold(), "warning"),
        Severity::Note => (ACCENT.bold(), "note"),
    }
}

pub fn assumptions(page: &mut Page, assumptions: &[String]) {
    page.list("Assumptions", assumptions);
}

/// Not wrapped, so that a script can search for the message.
pub fn error(message: &str, place: Option<&Excerpt>) -> String {
    let mut page = Page::default();
    page.line([(BAD, "error"), (PLAIN, ": "), (STRONG, message)]);
    place
        .into_iter()
        .for_each(|place| excerpt(&mut page, place));
    page.into_string()
}

/// The renderer replaces control characters in the line itself.
pub fn excerpt(page: &mut Page, excerpt: &Excerpt) {
    let snippet = (Snippet::source(&excerpt.text)
        .line_start(excerpt.line)
        .path(printable(&excerpt.name)))
    .annotation(AnnotationKind::Primary.span(excerpt.mark.clone()));
    let rendered = Renderer::styled()
        .term_width(WIDTH - 2)
        .render(&[Group::with_level(Level::ERROR).element(snippet)]);
    page.rendered(&textwrap::indent(&rendered, "  "));
}
