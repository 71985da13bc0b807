//! How the paths of two files differ.

use std::path::Path;

/// The highest file or folder on its own path that does not hold the rival.
pub(crate) fn parting_point<'a>(own: &'a Path, rival: &Path) -> Option<&'a Path> {
    own.ancestors()
        .take_while(|it| !rival.starts_with(it) && it.file_name().is_some())
        .last()
}
