//! Plans each fix again, and sorts its edits into drafts and patches.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use winddown_core::{
    model::Snapshot,
    rules::{self, Edit, Finding, Fix, Host, RULES, Rule, Severity},
};

use crate::{Draft, effects::side_effects, generated::is_editable, patch, revise::revised};

pub struct Proposal {
    pub fixes: Vec<Fix>,
    pub drafts: Vec<Draft>,
    /// The findings once the drafts are written.
    pub remaining: Vec<Finding>,
}

/// Mends the findings of the `selected` rules until none is left to try. A fix is judged by every
/// rule, and builds only on those before it that go into files. `may_edit` also gets the file's
/// real path.
pub fn plan(
    snapshot: &Snapshot,
    host: Option<&Host>,
    selected: &[&Rule],
    may_edit: &dyn Fn(&Edit, &Path) -> bool,
) -> Proposal {
    let every_rule: Vec<&Rule> = RULES.iter().collect();
    let check = |snapshot: &Snapshot| rules::check(snapshot, host, &every_rule).findings;
    let turn = |finding: &Finding| selected.iter().position(|rule| rule.name == finding.rule);
    let (mut snapshot, mut findings) = (Cow::Borrowed(snapshot), check(snapshot));
    let (mut fixes, mut drafts, mut tried) =
        (Vec::<Fix>::new(), Drafts::default(), BTreeSet::new());
    let mut withheld = Vec::new();
    loop {
        let is_open = |it: &&Finding| {
            !it.edits.is_empty() && it.severity != Severity::Note && !tried.contains(&it.key())
        };
        let Some((_, finding)) = findings
            .iter()
            .filter(is_open)
            .filter_map(|it| Some((turn(it)?, it)))
            .min_by_key(|it| it.0)
        else {
            break;
        };
        tried.insert(finding.key());
        let edits: Vec<&Edit> = finding.edits.iter().collect();
        let trial = revised(&snapshot, &edits);
        let outcome = check(&trial);
        let mut fix = Fix {
            rule: finding.rule,
            message: finding.message.clone(),
            ..Fix::default()
        };
        fix.withheld = objection(finding, &findings, &outcome);
        if fix.withheld.is_some() {
            withheld.push(finding.key());
            fixes.push(fix);
            continue;
        }
        fix.side_effects = side_effects(&snapshot, &trial, &edits);
        let warnings = added(&findings, &outcome, Severity::Warning);
        fix.side_effects
            .extend(warnings.map(|it| format!("It brings a warning, {}: {}", it.rule, it.message)));
        let (drafted, by_hand) = drafts.take(&edits, &snapshot, may_edit);
        fix.files = BTreeSet::from_iter(drafted.iter().map(|edit| edit.origin.source.name.clone()))
            .into_iter()
            .collect();
        fix.patches = patch::patches(&by_hand);
        if !drafted.is_empty() {
            snapshot = Cow::Owned(if by_hand.is_empty() {
                trial
            } else {
                revised(&snapshot, &drafted)
            });
            findings = if by_hand.is_empty() {
                outcome
            } else {
                check(&snapshot)
            };
            // What stood in the way of a fix may have gone.
            fixes.retain(|fix| fix.withheld.is_none());
            withheld.drain(..).for_each(|key| _ = tried.remove(&key));
        }
        fixes.push(fix);
    }
    findings.retain(|finding| turn(finding).is_some());
    Proposal {
        fixes,
        drafts: drafts.0.into_values().collect(),
        remaining: findings,
    }
}

fn objection(finding: &Finding, before: &[Finding], after: &[Finding]) -> Option<String> {
    if after.iter().any(|it| {
        it.severity != Severity::Note
            && is_about_the_same(it, finding)
            && !is_another(it, finding, before)
    }) {
        return Some("it would not clear the finding".to_owned());
    }
    added(before, after, Severity::Error)
        .next()
        .map(|it| format!("it would add an error, {}: {}", it.rule, it.message))
}

/// Whether a finding stood beside `mended` already.
fn is_another(finding: &Finding, mended: &Finding, before: &[Finding]) -> bool {
    !finding.has_cause_of(mended) && before.iter().any(|it| it.has_cause_of(finding))
}

/// A key can change with the numbers in it while the fault stays.
fn is_about_the_same(a: &Finding, b: &Finding) -> bool {
    a.rule == b.rule
        && (a.has_cause_of(b)
            || a.objects
                .first()
                .map_or(b.objects.is_empty(), |it| b.objects.contains(it)))
}

fn added<'a>(
    before: &'a [Finding],
    after: &'a [Finding],
    severity: Severity,
) -> impl Iterator<Item = &'a Finding> {
    let was_there = move |new: &Finding| {
        before
            .iter()
            .any(|old| old.severity <= severity && is_about_the_same(old, new))
    };
    after
        .iter()
        .filter(move |new| new.severity == severity && !was_there(new))
}

/// By each file's real path.
#[derive(Default)]
struct Drafts(BTreeMap<PathBuf, Draft>);

impl Drafts {
    /// The edits that went into drafts, and the others. A file takes all of its edits or none.
    fn take<'a>(
        &mut self,
        edits: &[&'a Edit],
        snapshot: &Snapshot,
        may_edit: &dyn Fn(&Edit, &Path) -> bool,
    ) -> (Vec<&'a Edit>, Vec<&'a Edit>) {
        let mut by_file = BTreeMap::<_, Vec<&Edit>>::new();
        for edit in edits {
            let path = edit
                .origin
                .source
                .path
                .as_ref()
                .filter(|_| is_editable(edit, &snapshot.snapshot_files));
            let path = path
                .and_then(|it| it.canonicalize().ok())
                .filter(|it| may_edit(edit, it));
            by_file.entry(path).or_default().push(edit);
        }
        let (mut drafted, mut by_hand) = (Vec::new(), Vec::new());
        for (path, edits) in by_file {
            let taken = path.and_then(|path| {
                let mut draft = self
                    .0
                    .get(&path)
                    .cloned()
                    .or_else(|| Draft::of(&edits[0].origin.source))?;
                edits.iter().try_for_each(|edit| draft.apply(edit))?;
                self.0.insert(path, draft);
                Some(())
            });
            if taken.is_some() {
                &mut drafted
            } else {
                &mut by_hand
            }
            .extend(edits);
        }
        (drafted, by_hand)
    }
}
