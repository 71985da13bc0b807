//! The kinds of API object that the plans read.

use serde_json::Value;
use winddown_core::model::ApiKind;

use crate::parse::TypeName;

macro_rules! kinds {
    ($($kind:ident $api_version:literal $plural:literal $namespaced:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => stringify!($kind)),* }
            }

            pub fn api_version(self) -> &'static str {
                match self { $(Self::$kind => $api_version),* }
            }

            pub fn plural(self) -> &'static str {
                match self { $(Self::$kind => $plural),* }
            }

            pub fn is_namespaced(self) -> bool {
                match self { $(Self::$kind => $namespaced),* }
            }
        }
    };
}

kinds! {
    Pod "v1" "pods" true;
    Node "v1" "nodes" false;
    PriorityClass "scheduling.k8s.io/v1" "priorityclasses" false;
    PodDisruptionBudget "policy/v1" "poddisruptionbudgets" true;
    Namespace "v1" "namespaces" false;
    Deployment "apps/v1" "deployments" true;
    ReplicaSet "apps/v1" "replicasets" true;
    ReplicationController "v1" "replicationcontrollers" true;
    StatefulSet "apps/v1" "statefulsets" true;
    DaemonSet "apps/v1" "daemonsets" true;
    Job "batch/v1" "jobs" true;
    CronJob "batch/v1" "cronjobs" true;
    HorizontalPodAutoscaler "autoscaling/v2" "horizontalpodautoscalers" true;
    ScaledObject "keda.sh/v1alpha1" "scaledobjects" true;
    PersistentVolumeClaim "v1" "persistentvolumeclaims" true;
    PersistentVolume "v1" "persistentvolumes" false;
    StorageClass "storage.k8s.io/v1" "storageclasses" false;
    CSINode "storage.k8s.io/v1" "csinodes" false;
    VolumeAttachment "storage.k8s.io/v1" "volumeattachments" false;
    Service "v1" "services" true;
    ResourceQuota "v1" "resourcequotas" true;
    ValidatingWebhookConfiguration "admissionregistration.k8s.io/v1" "validatingwebhookconfigurations" false;
    MutatingWebhookConfiguration "admissionregistration.k8s.io/v1" "mutatingwebhookconfigurations" false;
    NodePool "karpenter.sh/v1" "nodepools" false;
    NodeClaim "karpenter.sh/v1" "nodeclaims" false;
    Event "v1" "events" true;
    VirtualMachineInstance "kubevirt.io/v1" "virtualmachineinstances" true;
}

impl Kind {
    pub fn group(self) -> &'static str {
        self.api_version()
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    /// Where the API lists them: in one namespace, or with an empty one in all.
    pub fn api_path(self, namespace: &str) -> String {
        let root = if self.group().is_empty() {
            "api"
        } else {
            "apis"
        };
        let (version, plural) = (self.api_version(), self.plural());
        match namespace {
            "" => format!("/{root}/{version}/{plural}"),
            _ => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        }
    }

    pub fn is_custom(self) -> bool {
        self.group().contains('.') && !self.group().ends_with(".k8s.io")
    }

    /// The group must agree: Longhorn has a `Node` too, and Knative a `Service`.
    pub(crate) fn of(type_name: &TypeName) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|kind| kind.name() == type_name.kind && kind.fits_group(type_name))
    }

    fn fits_group(self, type_name: &TypeName) -> bool {
        ["", "extensions", self.group()].contains(&type_name.group())
            || self == Self::Event && type_name.group() == "events.k8s.io"
    }

    /// The kind that was meant, where only its capitals are wrong.
    pub(crate) fn miswritten(type_name: &TypeName) -> Option<Self> {
        let meant = |kind: &Self| {
            kind.name().eq_ignore_ascii_case(&type_name.kind) && kind.fits_group(type_name)
        };
        Self::ALL.iter().copied().find(meant)
    }

    /// Older support bundles hold bare arrays, whose items name no kind.
    pub(crate) fn by_shape(object: &Value) -> Option<Self> {
        let marks = [
            ("/spec/containers", Self::Pod),
            ("/status/nodeInfo", Self::Node),
            ("/status/disruptionsAllowed", Self::PodDisruptionBudget),
        ];
        object.pointer("/metadata/uid")?;
        marks
            .into_iter()
            .find(|(pointer, _)| object.pointer(pointer).is_some())
            .map(|(_, kind)| kind)
    }
}

impl From<Kind> for ApiKind {
    fn from(kind: Kind) -> Self {
        Self {
            name: kind.name(),
            plural: kind.plural(),
        }
    }
}
