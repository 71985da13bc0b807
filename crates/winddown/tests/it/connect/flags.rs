//! kubectl's flags.

use std::net::TcpListener;

use super::*;

#[test]
fn impersonation_needs_a_user() {
    with_each_client(|client| {
        let server = Mock::https();
        client.configure(&server.cluster(), &token());
        client.fails("--as-group viewers", "add --as");
        client.fails("--as-uid 7", "add --as");
        client.configure(
            &server.cluster(),
            &json!({"token": SECRET, "as-groups": ["a", "b"]}),
        );
        client.fails("", "add --as");
        assert!(server.take_requests().is_empty());

        for (flags, sent) in [
            ("--as ann", ["ann", "", "a,b"]),
            ("--as ann --as-uid 7 --as-group c", ["ann", "7", "c"]),
        ] {
            client.connects(flags);
            let request = server.take_requests().pop().unwrap();
            let headers =
                ["user", "uid", "group"].map(|it| request.header(&format!("impersonate-{it}")));
            assert_eq!(headers, sent);
        }
    });
}

#[test]
fn flags_alone_are_enough() {
    with_each_client(|client| {
        let server = Mock::https();
        let login = format!("-s {} --token {SECRET}", server.url());
        client.fails(&login, "certificate");
        for more in [
            "--insecure-skip-tls-verify",
            "--certificate-authority authority.crt --tls-server-name mock.invalid",
            "--insecure-skip-tls-verify=true --cache-dir cache -v 1 --request-timeout=30",
        ] {
            client.connects(&format!("{login} {more}"));
            assert_eq!(server.take_header("authorization"), ["Bearer s3cret"]);
        }
        let both = "--insecure-skip-tls-verify --certificate-authority authority.crt";
        client.fails(&format!("{login} {both}"), "not both");
    });
}

#[test]
fn flags_outrank_the_kubeconfig() {
    with_each_client(|client| {
        let (usual, other) = (
            Mock::https(),
            Mock::https_with("self-signed", mock::empty_list),
        );
        client.configure(&usual.cluster(), &plugin("exit 1"));
        let url = other.url();
        client.connects(&format!(
            "--server={url} --insecure-skip-tls-verify --token=s3cret-flag"
        ));
        assert_eq!(other.take_header("authorization"), ["Bearer s3cret-flag"]);
    });
}

#[test]
fn a_request_timeout_without_a_unit_is_in_seconds() {
    with_each_client(|client| {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = format!("http://{}", silent.local_addr().unwrap());
        client.fails(
            &format!("-s {server} --request-timeout=1"),
            "no answer within 1s",
        );
    });
}

#[test]
fn no_token_is_shown_in_help_or_errors() {
    let home = Folder::with([("broken", "users:\n- name: a\n  user: s3cret\n")]);
    let client = Client {
        kubectl: None,
        home,
    };
    client.connects("--token s3cret --help");
    client.fails("--token s3cret --no-such-flag", "--no-such-flag");
    client.fails("--tokn=s3cret", "--tokn");
    client.fails("--kubeconfig broken", "line 3");

    let cluster = json!({"server": Mock::https().url(), "insecure-skip-tls-verify": true});
    client.configure(&cluster, &json!({"token": "s3cret\nmore"}));
    client.fails("", "bad token");
    client.configure(&cluster, &plugin("echo s3cret"));
    client.fails("", "printed no ExecCredential");
}
