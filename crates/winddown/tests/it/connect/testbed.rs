//! What needs a real API server, or a network in which no name leads anywhere.

use std::path::Path;

use winddown_testbed::{API_SERVER, Bed, NODE_IP, fake_node};

use super::*;

#[test]
fn a_real_api_server_takes_the_same_logins() {
    let path = |file| certificate(file).display().to_string();
    let (chain, key) = (path("p521-server.crt"), path("p521-server.key"));
    let options = Options::new()
        .api_server_flag(&format!("--client-ca-file={}", path("authority.crt")))
        .api_server_flag(&format!("--tls-sni-cert-key={chain},{key}"));
    winddown_testbed::run(options, |bed| {
        let group = "rbac.authorization.k8s.io";
        bed.create(&json!({
            "apiVersion": format!("{group}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": "certified"},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": "version-1"}, {"kind": "User", "name": "p521"}],
        }));
        let admin: Value = serde_json::from_slice(&fs::read(bed.kubeconfig()).unwrap()).unwrap();
        let (cluster, user) = (&admin["clusters"][0]["cluster"], &admin["users"][0]["user"]);
        with_each_client(|client| {
            certificates_log_in(client, cluster);
            client.configure(cluster, user).connects("");
            client.connects("--tls-server-name p521.invalid --certificate-authority authority.crt");
            client.fails("--token s3cret", "Unauthorized");
            client.fails("--as ann --as-group viewers", "forbidden");
            client.connects("--as ann --as-group system:masters");
            no_proxy_exempts_hosts(client);
            a_pod_uses_its_account(client, cluster, user);
        });
        dry_run_takes_true_and_false(bed);
    });
}

fn certificates_log_in(client: &Client, cluster: &Value) {
    for name in ["version-1", "p521"] {
        let (chain, key) = (format!("{name}.crt"), format!("{name}.key"));
        let user =
            json!({"client-certificate": certificate(&chain), "client-key": certificate(&key)});
        client.configure(cluster, &user).connects("");

        client.configure(
            cluster,
            &json!({"client-certificate-data": "AAAA", "client-key-data": "AAAA"}),
        );
        let flags = format!("--client-certificate {chain} --client-key {key}");
        client.fails(&flags, "not both");
        client.configure(cluster, &json!({})).connects(&flags);

        let status = json!({"clientCertificateData": client.read(&chain), "clientKeyData": client.read(&key)});
        client.home.write("answer", exec_credential(status));
        client
            .configure(cluster, &plugin("cat answer"))
            .connects("");
    }
    assert_eq!(client.read("runs").lines().count(), 2);
}

fn a_pod_uses_its_account(client: &Client, cluster: &Value, user: &Value) {
    // The testbed has a `/run` of its own.
    let account = Path::new("/run/secrets/kubernetes.io/serviceaccount");
    fs::create_dir_all(account).unwrap();
    fs::copy(
        cluster["certificate-authority"].as_str().unwrap(),
        account.join("ca.crt"),
    )
    .unwrap();
    fs::write(account.join("token"), user["token"].as_str().unwrap()).unwrap();
    fs::write(account.join("namespace"), "default").unwrap();
    client.home.write(".kube/config", "");
    let pod = format!("KUBERNETES_SERVICE_HOST={NODE_IP} KUBERNETES_SERVICE_PORT=6443");
    client.connects(&pod);
    client.fails(&format!("{pod} --token s3cret"), "Unauthorized");
}

fn no_proxy_exempts_hosts(client: &Client) {
    let proxy = Mock::proxy(format!("{NODE_IP}:6443").parse().unwrap());
    let named = "https://api.cluster.invalid:6443";
    for (server, no_proxy, is_proxied) in [
        (named, "", true),
        (named, "cluster.invalid", false),
        (named, "10.0.0.0/99,,.CLUSTER.invalid,", false),
        (
            named,
            "luster.invalid,.api.cluster.invalid,cluster.invalid:443,",
            true,
        ),
        (API_SERVER, "10.99.0.0/16", false),
        (API_SERVER, "10.98.0.0/16,0.1", true),
    ] {
        let variables = format!("HTTPS_PROXY={} NO_PROXY={no_proxy}", proxy.address);
        let words = format!("{variables} -s {server} --tls-server-name localhost");
        if server == named && !is_proxied {
            client.fails(&words, "cannot reach");
        } else {
            client.connects(&words);
        }
        assert_eq!(!proxy.take_requests().is_empty(), is_proxied, "{no_proxy}");
    }
}

fn dry_run_takes_true_and_false(bed: &Bed) {
    for (node, drain) in [
        (
            "by-kubectl",
            &(|flags: &str| drop(bed.kubectl(&Vec::from_iter(flags.split(' '))))) as &dyn Fn(&str),
        ),
        ("by-winddown", &|flags: &str| {
            assert_eq!(winddown(flags).code, 0)
        }),
    ] {
        bed.create(&fake_node(node));
        for (is_dry, cordon) in [(true, Value::Null), (false, json!(true))] {
            drain(&format!(
                "drain {node} --dry-run={is_dry} --request-timeout=30"
            ));
            let node = bed.find(&format!("/api/v1/nodes/{node}")).unwrap();
            assert_eq!(node["spec"]["unschedulable"], cordon);
        }
    }
}
