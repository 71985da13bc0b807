//! `winddown agent --install` and `--uninstall`

use anyhow::Result;
use winddown_agent::install::{self, Change, Fate, Obstacle, Proof, Setup};
use winddown_core::stop::FenceKind;
use winddown_report::{BAD, FAINT, GOOD, PLAIN, Page, STRONG, seconds, shutdown};

use crate::{Answer, output::print_page};

pub fn install(prepared: Result<Setup, Obstacle>, is_dry_run: bool) -> Result<Answer> {
    let setup = match prepared {
        Ok(setup) => setup,
        Err(obstacle) => {
            return print_page(|page| write_obstacle(page, &obstacle)).map(|()| Answer::No);
        }
    };
    print_page(|page| {
        write_findings(page, &setup);
        shutdown::write(page, &setup.plan);
        page.heading("Files");
        setup
            .changes
            .iter()
            .for_each(|it| write_change(page, it, is_dry_run));
        page.gap();
        if is_dry_run {
            page.line([(PLAIN, "Nothing was changed. Without --dry-run, this writes those files, and enables and starts winddown-agent.service.")]);
        }
    })?;
    if is_dry_run {
        return Ok(Answer::Yes);
    }
    let proof = install::install(&setup)?;
    print_page(|page| write_proof(page, &proof))?;
    Ok(if proof.is_armed {
        Answer::Yes
    } else {
        Answer::No
    })
}

fn write_obstacle(
    page: &mut Page,
    Obstacle {
        cause,
        remedy,
        lines,
    }: &Obstacle,
) {
    page.paragraph((BAD, "not installed: "), PLAIN, cause);
    page.paragraph((STRONG, "help: "), PLAIN, remedy);
    lines
        .iter()
        .for_each(|it| page.line([(PLAIN, format!("    {it}"))]));
}

fn write_findings(page: &mut Page, setup: &Setup) {
    let kubeconfig = setup
        .kubeconfig
        .as_ref()
        .map_or("none, so only static pods are known".into(), |it| {
            it.display().to_string()
        });
    let fence = match setup.fence {
        FenceKind::Nri => "NRI: the kubelet keeps running during a shutdown",
        FenceKind::Pause => "the kubelet is paused during a shutdown",
    };
    let rows = [
        ("Node", &*setup.node),
        ("Distribution", setup.distribution.name()),
        ("Kubeconfig", &kubeconfig),
        ("Runtime", &setup.runtime_endpoint),
        ("Fence", fence),
    ];
    for (name, value) in rows {
        page.line([(STRONG, format!("{name:14}")), (PLAIN, value.into())]);
    }
    page.gap();
}

fn write_change(page: &mut Page, change: &Change, is_dry_run: bool) {
    let verb = match change.fate {
        Fate::Write => "write",
        Fate::Unchanged => "unchanged",
        Fate::Keep => "keep yours",
    };
    let remark = if change.is_program {
        " (this program)"
    } else {
        ""
    };
    page.line([
        (STRONG, format!("  {verb:12}")),
        (PLAIN, format!("{}{remark}", change.path.display())),
    ]);
    if is_dry_run && change.fate == Fate::Write && !change.is_program {
        String::from_utf8_lossy(&change.content)
            .lines()
            .for_each(|it| page.line([(FAINT, format!("      {it}"))]));
    }
}

fn write_proof(page: &mut Page, proof: &Proof) {
    let lock = if proof.has_lock {
        "lists the agent's lock"
    } else {
        "lists no lock of the agent"
    };
    page.paragraph(
        (if proof.is_armed { GOOD } else { BAD }, "winddown-agent: "),
        PLAIN,
        &proof.status,
    );
    page.paragraph(
        (STRONG, "logind: "),
        PLAIN,
        &format!("{lock}, and waits up to {}", seconds(proof.limit_seconds)),
    );
    if !proof.is_armed {
        page.paragraph((STRONG, "help: "), PLAIN, "the service stays installed, and arms itself once that is mended; see `journalctl -u winddown-agent`");
    }
}

pub fn uninstall(is_dry_run: bool) -> Result<Answer> {
    let removal = install::uninstall(is_dry_run)?;
    print_page(|page| {
        let verb = if is_dry_run {
            "would remove"
        } else {
            "removed"
        };
        removal
            .removed
            .iter()
            .for_each(|it| page.line([(PLAIN, format!("{verb} {it}"))]));
        removal
            .kept
            .iter()
            .for_each(|(it, why)| page.line([(PLAIN, format!("keeping {it}, since {why}"))]));
        if removal.removed.is_empty() && removal.kept.is_empty() {
            page.line([(PLAIN, "`winddown agent --install` has written no file here")]);
        }
    })?;
    Ok(Answer::Yes)
}
