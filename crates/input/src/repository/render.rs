//! Runs Kustomize or Helm, with no network and no plugin.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind, Read, Seek},
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use wait_timeout::ChildExt;
use winddown_core::model::Source;

use crate::{Loader, PassedOver, Reason, found::Found, limits, parse::Input, part::Part};

const PATIENCE: Duration = Duration::from_secs(120);
/// No connection can be made to port 0.
const NO_PROXY_THERE: &str = "http://127.0.0.1:0";

/// The part, if it was rendered, and whatever was left out.
pub(super) type Rendering = (Option<Part>, Vec<PassedOver>);

pub(super) enum Failure {
    NoProgram,
    Refused(String),
}

impl Failure {
    pub fn by_request() -> Self {
        Self::Refused("--no-render was given".into())
    }

    pub fn about(self, file: &Path, program: &'static str) -> PassedOver {
        match self {
            Self::NoProgram => PassedOver::new(
                file.display(),
                Reason::NoProgram(program),
                &format!("install {program}"),
            ),
            Self::Refused(why) => PassedOver::new(file.display(), Reason::NotRendered, &why),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(fault: io::Error) -> Self {
        Self::Refused(fault.to_string())
    }
}

/// Gives its standard output. Remote bases are taken out beforehand; the environment stops whatever
/// else would connect.
pub(super) fn run(
    program: &str,
    arguments: &[&str],
    folder: impl AsRef<OsStr>,
) -> Result<String, Failure> {
    let mut files = [tempfile::tempfile()?, tempfile::tempfile()?];
    let mut command = Command::new(program);
    command
        .args(arguments)
        .arg(folder)
        .stdin(Stdio::null())
        .stdout(files[0].try_clone()?)
        .stderr(files[1].try_clone()?);
    command.envs(
        ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|it| (it, NO_PROXY_THERE)),
    );
    command
        .env_remove("NO_PROXY")
        .env_remove("no_proxy")
        .env_remove("KUBERNETES_SERVICE_HOST");
    command.envs([
        ("GIT_ALLOW_PROTOCOL", "none"),
        ("KUBECONFIG", "/dev/null"),
        ("HELM_NO_PLUGINS", "1"),
    ]);
    let mut child = match command.spawn() {
        Err(fault) if fault.kind() == ErrorKind::NotFound => return Err(Failure::NoProgram),
        child => child?,
    };
    let Some(status) = child.wait_timeout(PATIENCE)? else {
        _ = child.kill().and_then(|()| child.wait());
        return Err(Failure::Refused(format!(
            "{program} took more than {PATIENCE:?}"
        )));
    };
    let (file, mut text) = (&mut files[usize::from(!status.success())], String::new());
    file.rewind()?;
    file.take(limits::FILE_BYTES).read_to_string(&mut text)?;
    if status.success() {
        return Ok(text);
    }
    let line = text
        .lines()
        .find(|it| it.to_lowercase().starts_with("error"))
        .unwrap_or(text.trim());
    // Kustomize names each folder on the way to the fault.
    let cause = line.rsplit("': ").next().unwrap_or(line);
    Err(Failure::Refused(
        match cause.contains("missing in charts/ directory") {
            true => "its dependencies are not fetched; run `helm dependency build` first".into(),
            false => format!("{program} said: {cause}"),
        },
    ))
}

pub(super) fn read(parent: &Loader, folder: &Path, text: String) -> Result<Found, Failure> {
    let source = Arc::new(Source {
        name: format!("{} (rendered)", folder.display()),
        text: Some(text),
        ..Source::default()
    });
    let mut loader = parent.sibling();
    let read = loader.read_input(Input::whole(
        &source,
        source.text.as_deref().unwrap_or_default(),
    ));
    read.map_err(|fault| Failure::Refused(format!("the result is not valid: {}", fault.cause)))?;
    super::plain::leave_out_templated_settings(&mut loader);
    Ok(loader.found)
}
