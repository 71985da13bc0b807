//! Which server is chosen, and when it is trusted.

use super::{mock::empty_list, *};

#[test]
fn a_server_without_tls_gets_no_credentials() {
    with_each_client(|client| {
        let server = Mock::http();
        // No scheme means http, even with an authority.
        for scheme in ["http://", ""] {
            let mut cluster = server.cluster();
            cluster["server"] = format!("{scheme}{}", server.address).into();
            client.configure(&cluster, &token()).connects("--as ann");
            client.configure(&cluster, &plugin("exit 1"));
            client.connects("--as ann");
            let requests = server.take_requests();
            assert_eq!(requests[0].header("impersonate-user"), "ann");
            assert!(
                requests
                    .iter()
                    .all(|it| it.header("authorization").is_empty())
            );
        }
    });
}

#[test]
fn an_empty_current_context_is_none() {
    with_each_client(|client| {
        let server = Mock::https();
        let mut config = kubeconfig(&server.cluster(), &token());
        config["current-context"] = "".into();
        client.home.write(".kube/config", config.to_string());
        client.home.write("later", "current-context: main");
        for words in [
            "KUBECONFIG=.kube/config:later",
            "--cluster main --user main",
        ] {
            client.connects(words);
            assert_eq!(server.take_header("authorization"), ["Bearer s3cret"]);
        }
    });
}

#[test]
fn an_unknown_name_is_refused() {
    with_each_client(|client| {
        let server = Mock::https();
        client.configure(&server.cluster(), &token());
        for kind in ["user", "cluster", "context"] {
            client.fails(&format!("--{kind} typo"), &format!("no {kind} \"typo\""));
        }
        assert!(server.take_requests().is_empty());
    });
}

#[test]
fn empty_authority_data_gives_way_to_the_file_or_the_system() {
    with_each_client(|client| {
        let server = Mock::https();
        let mut cluster = server.cluster();
        cluster["certificate-authority-data"] = "".into();
        client.configure(&cluster, &token()).connects("");

        let server = Mock::https_with("plain-server", empty_list);
        cluster["server"] = server.url().into();
        cluster["certificate-authority"] = "".into();
        client.configure(&cluster, &token());
        client.fails("", "certificate");
        // macOS asks its keychain instead.
        if cfg!(target_os = "linux") {
            client.connects("SSL_CERT_FILE=self-signed.crt");
        }
    });
}

#[test]
fn a_servers_own_certificate_serves_as_the_authority() {
    with_each_client(|client| {
        for (own, other) in [("server", "self-signed"), ("self-signed", "server")] {
            let server = Mock::https_with(own, empty_list);
            client.configure(&server.cluster(), &token());
            client.fails(
                &format!("--certificate-authority {other}.crt"),
                "cannot reach",
            );
            let trusting = format!("--certificate-authority {own}.crt");
            client.fails(
                &format!("{trusting} --tls-server-name other.invalid"),
                "other.invalid",
            );
            assert!(server.take_requests().is_empty());
            client.connects(&trusting);
        }
    });
}
