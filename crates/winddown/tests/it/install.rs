//! The release archive, the Debian package and the krew plugin, built around the program under
//! test.

use std::{fs, path::Path, process::Command};

use crate::support::*;

const NAME: &str = concat!("winddown-", env!("CARGO_PKG_VERSION"));

#[track_caller]
fn shell(folder: &Path, script: &str) -> String {
    let run = Run::of(
        Command::new("bash")
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(folder),
    );
    assert_eq!(run.code, 0, "{script}: {run:#?}");
    run.stdout
}

#[test]
fn the_archive_the_package_and_the_plugin_run_an_example_outside_the_checkout() {
    if !Path::new("/usr/bin/dpkg-shlibdeps").exists() {
        return winddown_testbed::skip("install", "dpkg-dev is not installed");
    }
    let folder = Folder::with([("README", "")]);
    let (here, script) = (folder.path(), repository().join("scripts/package"));
    // Without its symbols the program packs in a fraction of the time.
    shell(
        here,
        &format!(
            "strip -o built '{PROGRAM}'; PACKAGE_LEVEL=1 '{}' --binary built dist",
            script.display()
        ),
    );
    shell(
        here,
        &format!(
            "(cd dist; sha256sum -c SHA256SUMS); tar -xzf dist/{NAME}-*.tar.gz; dpkg-deb -x dist/*.deb root"
        ),
    );
    shell(
        here,
        "mkdir krew; tar -C krew -xzf dist/kubectl-winddown-*.tar.gz",
    );

    for program in [
        &format!("{NAME}/bin/winddown"),
        "root/usr/bin/winddown",
        "root/usr/bin/kubectl-winddown",
        "krew/winddown",
    ] {
        assert!(
            shell(
                here,
                &format!("{program} plan shutdown --example single-node")
            )
            .contains("etcd"),
            "{program}"
        );
    }
    let help = shell(here, &format!("{NAME}/bin/kubectl-winddown replay --help"));
    assert!(help.contains("Usage: kubectl-winddown replay"), "{help}");
    for share in [&format!("{NAME}/share"), "root/usr/share"] {
        assert!(
            shell(
                here,
                &format!("zcat {share}/man/man1/winddown-plan-shutdown.1.gz")
            )
            .contains("NODE")
        );
        let complete = "COMP_WORDS=(winddown rep); COMP_CWORD=1; _winddown winddown rep winddown; echo ${COMPREPLY[@]}";
        assert_eq!(
            shell(
                here,
                &format!("set +u; . {share}/bash-completion/completions/winddown; {complete}")
            ),
            "replay\n"
        );
    }

    let unit = fs::read_to_string(here.join("root/usr/lib/systemd/system/winddown-agent.service"))
        .unwrap();
    assert!(
        unit.contains("ExecStart=/usr/bin/winddown agent") && !unit.contains("/usr/local"),
        "{unit}"
    );
    assert!(
        here.join("root/usr/lib/systemd/system/cri-containerd-.scope.d/winddown.conf")
            .is_file()
    );
    assert!(
        shell(
            here,
            &format!("tar -xOf dist/{NAME}-image-*.tar manifest.json")
        )
        .contains("winddown:")
    );
    assert!(shell(here, "dpkg-deb -f dist/*.deb Depends").contains("libc6"));
    // krew refuses an archive that holds a link.
    assert_eq!(shell(here, "find krew -type l"), "");
    let sum = shell(
        here,
        "sha256sum dist/kubectl-winddown-*.tar.gz | cut -c1-64",
    );
    assert!(
        fs::read_to_string(here.join("dist/winddown.yaml"))
            .unwrap()
            .contains(&format!("sha256: \"{}\"", sum.trim()))
    );
}

#[test]
fn each_shell_gets_a_completion_script_with_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(
            winddown(&format!("completion {shell}"))
                .stdout
                .contains("preemption"),
            "{shell}"
        );
    }
}
