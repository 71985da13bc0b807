//! Reads `InhibitDelayMaxSec` as systemd-logind does.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

/// Lowest precedence first. The folders under `/usr` are the machine's own, so they are left out.
pub(crate) const FOLDERS: [&str; 2] = ["/run/systemd", "/etc/systemd"];
const DEFAULT: Duration = Duration::from_secs(5);

/// Drop-ins apply in name order across folders, and one in a later folder hides its namesake.
pub(crate) fn delay_max(folders: &[impl AsRef<Path>]) -> Duration {
    let entries = folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder.as_ref().join("logind.conf.d")));
    let drop_ins: BTreeMap<_, _> = entries
        .flatten()
        .flatten()
        .map(|entry| (entry.file_name(), entry.path()))
        .collect();
    let drop_ins = drop_ins
        .into_values()
        .filter(|file| file.extension().is_some_and(|end| end == "conf"));
    let main = folders
        .iter()
        .map(|folder| folder.as_ref().join("logind.conf"))
        .rfind(|file| file.exists());
    let texts = main
        .into_iter()
        .chain(drop_ins)
        .flat_map(fs::read_to_string);
    texts
        .filter_map(|text| last_setting(&text))
        .next_back()
        .unwrap_or(DEFAULT)
}

fn last_setting(text: &str) -> Option<Duration> {
    let (mut section, mut found) = ("", None);
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            section = line;
        } else if let Some((key, value)) = line.split_once('=')
            && (section, key.trim()) == ("[Login]", "InhibitDelayMaxSec")
        {
            found = time_span(value.trim()).or(found);
        }
    }
    found
}

/// `90`, `90s`, `1min 30s`, `infinity` and the like.
fn time_span(text: &str) -> Option<Duration> {
    if text == "infinity" {
        return Some(Duration::from_micros(u64::MAX));
    }
    let with_units = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(with_units)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemons::write;

    #[test]
    fn the_last_name_wins_whatever_its_folder_and_a_namesake_hides_it() {
        let root = tempfile::tempdir().unwrap();
        let folders = [root.path().join("run"), root.path().join("etc")];
        assert_eq!(delay_max(&folders), DEFAULT);
        write(
            &folders[1].join("logind.conf.d/99-kubelet.conf"),
            "[Login]\nInhibitDelayMaxSec=1min 30s\n",
        );
        write(
            &folders[1].join("logind.conf.d/zz.conf.bak"),
            "[Login]\nInhibitDelayMaxSec=1\n",
        );
        write(
            &folders[0].join("logind.conf.d/unattended.conf"),
            "[Login]\nInhibitDelayMaxSec = 30\n",
        );
        assert_eq!(delay_max(&folders), Duration::from_secs(30));
        write(
            &folders[1].join("logind.conf.d/unattended.conf"),
            "[Login]\n#InhibitDelayMaxSec=7\n",
        );
        assert_eq!(delay_max(&folders), Duration::from_secs(90));
    }
}
