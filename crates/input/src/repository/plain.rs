//! One file of a folder: its objects, or why it is passed over.

use std::{fs::File, io::Read, path::Path, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{
    InputError, Kind, Loader, PassedOver, Reason, files::has_data_name, kubelet::READ_FIELDS,
    read_text,
};

/// What a file is can be told from this much of it.
const HEAD_BYTES: u64 = 1 << 20;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

/// At the top of a document, or of an item in a list.
static READ_KIND: LazyLock<Regex> = LazyLock::new(|| {
    let names = Vec::from_iter(Kind::ALL.iter().map(|it| it.name())).join("|");
    pattern(&format!(
        r#"(?mi-u)(?:^kind|"kind"|\{{kind|, kind) *: *["']?(?:(?:{names}|KubeletConfiguration)(?:List)?|List)\b"#
    ))
});
/// Control flow that leaves the YAML valid: in comments, as Go templates and ytt write it.
static HIDDEN_TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^[ \t]*#(?:@ | *\{\{-? *(?:if|range|end)\b| *\{%-? *(?:if|for)\b)")
});
/// A line, a key or a value that starts as a template's.
static TEMPLATE_SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^[ \t]*(?:- +)?(?:[\w./-]+: +)?(?:\{\{|\{%|\{#|<%|%\{)|^\$\{?\w+")
});
/// On the line with the fault.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?-u)\{\{|\{%|<%|\$[{(]?[A-Za-z_]|\[\[|\(\(|: +\{\w+\}|(?i:placeholder)|__\w+__|%[\w.-]+%|@[\w.-]+@|<[\w .-]+>|#\{|#\w+#|: +["']?_?[A-Z][A-Z_]{3,}\w*["']?\s*$"#,
    )
});

const PROSE: [&str; 14] = [
    "md", "mdx", "rst", "adoc", "html", "go", "py", "js", "ts", "java", "rs", "sh", "patch", "diff",
];
const TEMPLATES: [&str; 10] = [
    "libsonnet",
    "j2",
    "jinja",
    "jinja2",
    "tpl",
    "tmpl",
    "gotmpl",
    "tftpl",
    "erb",
    "jsonnet",
];

pub(super) enum Content {
    Objects(Box<Loader>),
    PassedOver(PassedOver),
    /// Nobody would take it for a manifest.
    Other,
}

/// Whether it is worth rendering.
pub(super) fn may_matter(path: &Path) -> bool {
    let mentions = |text: String| {
        READ_KIND.is_match(&text)
            || ["ubelet", "kind: List", "NodeConfig"]
                .iter()
                .any(|it| text.contains(it))
    };
    read_text(path)
        .ok()
        .and_then(|it| it.text)
        .is_none_or(mentions)
}

pub(super) fn read(
    parent: &Loader,
    path: &Path,
    is_beside_kustomization: bool,
) -> Result<Content, InputError> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let ending = name.rsplit_once('.').map_or("", |it| it.1);
    let pass = |reason, detail: &str| {
        Ok(Content::PassedOver(PassedOver::new(
            path.display(),
            reason,
            detail,
        )))
    };
    let (is_data, mut loader) = (has_data_name(&name), Box::new(parent.sibling()));
    if PROSE.contains(&ending) {
        return Ok(Content::Other);
    } else if is_data && loader.read_long_list(path) {
        return Ok(Content::Objects(loader));
    }
    let mut head = Vec::new();
    if let Err(fault) = File::open(path).and_then(|it| it.take(HEAD_BYTES).read_to_end(&mut head)) {
        return if is_data {
            Err(InputError::about(path.display(), fault))
        } else {
            Ok(Content::Other)
        };
    }
    let head = encoding_rs::UTF_8.decode(&head).0;
    let names_a_kind = head.contains("apiVersion") || head.contains("kubeletconfig");
    if !is_data && !names_a_kind && !may_be_settings(&head) || head.contains("\"baselineVersion\"")
    {
        return Ok(Content::Other);
    } else if is_encrypted(&head) {
        return pass(Reason::Encrypted, "");
    } else if TEMPLATES.contains(&ending)
        || READ_KIND.is_match(&head) && HIDDEN_TEMPLATE.is_match(&head)
    {
        return if names_a_kind {
            pass(Reason::Template, "")
        } else {
            Ok(Content::Other)
        };
    } else if !names_a_kind && is_data && name.to_lowercase().contains("values") {
        return pass(Reason::Values, "");
    }
    // Scripts and source code name kinds too.
    let is_like_manifest =
        !head.starts_with("#!") && head.lines().any(|it| it.starts_with("apiVersion:"));
    let fault = match read_text(path).and_then(|it| loader.read_any(it)) {
        Ok(true) if leave_out_templated_settings(&mut loader) && loader.is_empty() => {
            return pass(Reason::Template, "");
        }
        Ok(true) => return Ok(Content::Objects(loader)),
        Ok(false) if is_data => return pass(Reason::NotKubernetes, ""),
        Err(fault) if is_data || is_like_manifest => fault,
        _ => return Ok(Content::Other),
    };
    let line = fault.excerpt.as_ref().map_or("", |it| &it.text);
    let is_redacted = |text: &str| {
        ["redacted", "***hidden***"]
            .iter()
            .any(|it| text.to_lowercase().contains(it))
    };
    // Helm values can have a `kind` too.
    let is_manifest = (is_data || ending == "conf")
        && READ_KIND.is_match(&head)
        && (names_a_kind || head.contains("metadata"));
    if is_redacted(line) || head.contains("***HIDDEN***") {
        pass(Reason::Redacted, "")
    } else if !names_a_kind && !is_manifest {
        pass(Reason::NotKubernetes, "")
    } else if PLACEHOLDER.is_match(line)
        || outside_block_scalars(&head).any(|it| TEMPLATE_SYNTAX.is_match(it))
    {
        pass(Reason::Template, "")
    } else if is_beside_kustomization && fault.cause.ends_with("has no metadata.name") {
        pass(Reason::Patch, "no kustomization uses it")
    } else if is_manifest || fault.cause.contains("API server's refusal") {
        Err(fault)
    } else {
        pass(Reason::Unreadable, &fault.to_string())
    }
}

/// The text in a ConfigMap may be a template for some other program.
fn outside_block_scalars(text: &str) -> impl Iterator<Item = &str> {
    let mut opener = None;
    text.lines().filter(move |line| {
        let indent = line.len() - line.trim_start().len();
        let is_inside = opener.is_some_and(|it| indent > it || line.trim().is_empty());
        if !is_inside {
            let opens = line
                .trim_end()
                .trim_end_matches(['-', '+'])
                .ends_with(['|', '>']);
            opener = opens.then_some(indent);
        }
        !is_inside
    })
}

/// Kubelet settings are parsed only once they are merged, so a placeholder in one is no fault of
/// its file. Whether there were any.
pub(super) fn leave_out_templated_settings(loader: &mut Loader) -> bool {
    fn has_placeholder(value: &Value) -> bool {
        match value {
            Value::String(text) => PLACEHOLDER.is_match(&format!(": {text}")),
            Value::Array(items) => items.iter().any(has_placeholder),
            Value::Object(fields) => fields.values().any(has_placeholder),
            _ => false,
        }
    }
    let templated = loader.found.layers.iter().find(|found| {
        let mut values = READ_FIELDS
            .iter()
            .filter_map(|it| found.layer.values.get(*it));
        values.any(has_placeholder)
    });
    let Some(name) = templated.map(|it| it.layer.origin.source.name.clone()) else {
        return false;
    };
    loader.found.layers.clear();
    loader.objects -= 1;
    loader.assume(format!(
        "The kubelet settings in {name} hold a placeholder, and are not checked."
    ));
    true
}

/// A kubelet's flags, drop-in or statistics, which need no particular file name.
fn may_be_settings(head: &str) -> bool {
    let marks = [
        "kubelet",
        "KUBELET",
        "eviction",
        "shutdownGrace",
        "feature-gates",
        "\"nodeName\"",
        "kind",
    ];
    marks.iter().any(|it| head.contains(it))
}

/// By SOPS, Ansible Vault or git-crypt.
fn is_encrypted(head: &str) -> bool {
    head.contains("ENC[AES256_GCM,") && (head.contains("\nsops:") || head.contains("\"sops\":"))
        || ["$ANSIBLE_VAULT;", "\0GITCRYPT"]
            .iter()
            .any(|it| head.starts_with(it))
}
