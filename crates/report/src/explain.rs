//! A rule's explanation, for the terminal and as the page docs/rules.md.

use std::fmt::Write;

use winddown_core::{
    plan::drain::BlockerClass,
    rules::{RULES, Rule},
};

use crate::{findings::severity_word, page::*};

pub fn write(page: &mut Page, rule: &Rule) {
    let (style, severity) = severity_word(rule.severity);
    page.line([
        (STRONG, rule.name),
        (PLAIN, " ("),
        (style, severity),
        (PLAIN, ")"),
    ]);
    page.text(0, STRONG, &format!("{}.", rule.summary));
    // Fences alternate with prose, and each one's first line names its language.
    for (at, part) in rule.explanation.split("```").enumerate() {
        if at % 2 == 1 {
            page.gap();
            part.lines()
                .skip(1)
                .for_each(|line| page.line([(PLAIN, "    "), (GOOD, line)]));
            continue;
        }
        for paragraph in part
            .split("\n\n")
            .map(str::trim)
            .filter(|paragraph| !paragraph.is_empty())
        {
            page.gap();
            page.text(0, PLAIN, &paragraph.replace('\n', " "));
        }
    }
}

pub fn write_class(page: &mut Page, class: BlockerClass) {
    let effect = if class.blocks() {
        " (blocks a drain)"
    } else {
        " (delays a drain)"
    };
    page.line([(STRONG, class.name()), (PLAIN, effect)]);
    page.text(0, STRONG, &format!("{}.", class.meaning()));
    page.gap();
    page.text(
        0,
        PLAIN,
        "`winddown plan drain` gives each such pod with its cause and what would unblock it.",
    );
}

pub fn list(page: &mut Page) {
    for rules in RULES.chunk_by(|a, b| a.area == b.area) {
        page.heading(rules[0].area);
        rules.iter().for_each(|rule| {
            page.paragraph(
                (ACCENT, &format!("  {:29}", rule.name)),
                PLAIN,
                rule.summary,
            )
        });
    }
}

pub fn markdown(rules: &[&Rule]) -> String {
    let mut text = "# Rules\n\n<!-- Generated: winddown explain --markdown > docs/rules.md -->\n\n\
                    What [`winddown check`](check.md) finds. A rule's findings can be milder than its severity.\n\n\
                    | Area | Rule | Severity | Fault |\n|---|---|---|---|\n"
        .to_owned();
    for Rule {
        area,
        name,
        severity,
        summary,
        ..
    } in rules
    {
        _ = writeln!(
            text,
            "| {area} | [`{name}`](#{name}) | {} | {summary} |",
            severity_word(*severity).1
        );
    }
    for Rule {
        name,
        summary,
        explanation,
        ..
    } in rules
    {
        _ = writeln!(text, "\n## {name}\n\n{summary}.\n\n{explanation}");
    }
    text
}
