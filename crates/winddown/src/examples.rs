//! The built-in clusters: the folders under `examples/`, compiled in.
//!
//! In each, `manifests/` is the static pod folder, `incoming.yaml` is the pod to schedule, and the
//! rest is read as `-f` reads it.

use anyhow::Result;
use include_dir::{Dir, File, include_dir};
use winddown_core::{model::Source, wording::NotFound};
use winddown_input::Loader;

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../examples");

const INCOMING: &str = "incoming.yaml";

#[derive(Clone, Copy)]
pub struct Example(&'static Dir<'static>);

impl Example {
    pub fn names() -> impl Iterator<Item = &'static str> {
        EXAMPLES.dirs().filter_map(|folder| folder.path().to_str())
    }

    pub fn named(name: &str) -> Result<Self, NotFound> {
        let folder = EXAMPLES
            .dirs()
            .find(|folder| folder.path().as_os_str() == name);
        folder
            .map(Self)
            .ok_or_else(|| NotFound::among("example", name, Self::names()))
    }

    pub fn read(self, loader: &mut Loader) -> Result<()> {
        for file in self
            .0
            .files()
            .filter(|file| !file.path().ends_with(INCOMING))
        {
            loader.read_source(source(file))?;
        }
        for file in self
            .0
            .get_dir(self.0.path().join("manifests"))
            .into_iter()
            .flat_map(Dir::files)
        {
            loader.read_manifest(source(file))?;
        }
        Ok(())
    }

    pub fn incoming(self) -> Option<Source> {
        self.0.get_file(self.0.path().join(INCOMING)).map(source)
    }
}

fn source(file: &File) -> Source {
    Source {
        name: format!("examples/{}", file.path().display()),
        text: file.contents_utf8().map(Into::into),
        ..Source::default()
    }
}
