//! Kubeconfigs, for the administrator and for identities with fewer rights.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::api::{ADMIN_TOKEN, text_at};
use crate::control_plane::CERTIFICATES;
use crate::daemons::write;
use crate::{API_SERVER, Bed};

const RBAC: &str = "rbac.authorization.k8s.io";

impl Bed {
    /// The administrator's kubeconfig. `KUBECONFIG` already names it.
    pub fn kubeconfig(&self) -> PathBuf {
        self.path("kubeconfig")
    }

    /// The administrator's kubeconfig for another address of the API, such as a balancer's.
    pub fn kubeconfig_via(&self, server: &str) -> PathBuf {
        let name = server.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        self.write_kubeconfig(
            &format!("via-{name}.kubeconfig"),
            server,
            json!({"token": ADMIN_TOKEN}),
        )
    }

    /// A kubeconfig with a token of a service account, which is created if need be. Its rights are
    /// those bound to it.
    pub fn kubeconfig_for_account(&self, namespace: &str, name: &str) -> PathBuf {
        let metadata = json!({"namespace": namespace, "name": name});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        let path = self.path_of(&account);
        if self.find(&path).is_none() {
            self.create(&account);
        }
        let issued = self.post(
            &format!("{path}/token"),
            &json!({"spec": {"expirationSeconds": 86400}}),
        );
        let user = json!({"token": text_at(&issued, "/status/token")});
        self.write_kubeconfig(&format!("{namespace}.{name}.kubeconfig"), API_SERVER, user)
    }

    /// A kubeconfig for a new account in `default` with just these ClusterRole rules. They hold
    /// when it returns.
    pub fn kubeconfig_with_rules(&self, name: &str, rules: Value) -> PathBuf {
        let kubeconfig = self.kubeconfig_for_account("default", name);
        // A right that serves nothing, by which to tell that the authorizer has seen the role.
        let marker = format!("/testbed/{name}");
        let mut rules = rules.as_array().expect("rules are a list").clone();
        rules.push(json!({"nonResourceURLs": [marker], "verbs": ["get"]}));
        let (version, role) = (format!("{RBAC}/v1"), format!("testbed-{name}"));
        self.create(&json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": role}, "rules": rules}));
        self.create(&json!({
            "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": {"name": role},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
        }));
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {
                "user": format!("system:serviceaccount:default:{name}"),
                "nonResourceAttributes": {"path": marker, "verb": "get"},
            },
        });
        self.wait_until(&format!("the rights of {name}"), || {
            self.create(&review)["status"]["allowed"] == true
        });
        kubeconfig
    }

    pub(crate) fn write_kubeconfig(&self, file: &str, server: &str, user: Value) -> PathBuf {
        let cluster = json!({"server": server, "certificate-authority": self.path(CERTIFICATES)});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "testbed", "user": user}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
        });
        write(&self.path(file), config);
        self.path(file)
    }
}
