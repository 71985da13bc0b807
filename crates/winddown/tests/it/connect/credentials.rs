//! Tokens: from the kubeconfig, a file, a plugin or an OIDC issuer.

use jiff::{SignedDuration, Timestamp};

use super::{mock::Request, *};

/// Unsigned JWTs that end in 1970 and in 2286.
const EXPIRED: &str = "e30.eyJleHAiOjF9.s3cret";
const FRESH: &str = "e30.eyJleHAiOjk5OTk5OTk5OTl9.s3cret";

#[test]
fn the_token_comes_from_the_first_source_that_is_not_empty() {
    with_each_client(|client| {
        let server = Mock::https();
        client.home.write(".kube/token", "s3cret-file\n");
        client
            .home
            .write("answer", exec_credential(json!({"token": "s3cret-plugin"})));
        let exec = &plugin("cat answer")["exec"];
        for (user, source) in [
            (json!({"tokenFile": "token"}), "file"),
            (json!({"token": "", "tokenFile": "token"}), "file"),
            (
                json!({"token": "s3cret-inline", "tokenFile": "token"}),
                "file",
            ),
            (json!({"token": "s3cret-inline", "exec": exec}), "inline"),
            (
                json!({"token": "", "tokenFile": "", "exec": exec}),
                "plugin",
            ),
        ] {
            client.configure(&server.cluster(), &user).connects("");
            let sent = server.take_header("authorization");
            assert_eq!(sent, [format!("Bearer s3cret-{source}")], "{user}");
        }
    });
}

#[test]
fn a_plugin_runs_again_only_when_its_token_has_expired() {
    with_each_client(|client| {
        let server = Mock::https();
        let ending_in = |seconds| {
            let end = Timestamp::now() + SignedDuration::from_secs(seconds);
            exec_credential(
                json!({"token": format!("s3cret{seconds:+}"), "expirationTimestamp": end}),
            )
        };
        client.home.write("answer", ending_in(50));
        client
            .configure(&server.cluster(), &plugin("cat answer"))
            .connects("");
        assert_eq!(client.read("runs").lines().count(), 1);
        assert_eq!(server.take_header("authorization"), ["Bearer s3cret+50"]);

        // kubectl sends only one request here, so it has no occasion to renew.
        if client.kubectl.is_some() {
            return;
        }
        client.home.write("expired", ending_in(-1));
        let user = plugin("cat expired; cp answer expired");
        client.configure(&server.cluster(), &user).connects("");
        assert_eq!(client.read("runs").lines().count(), 3);
        assert_eq!(server.take_header("authorization"), ["Bearer s3cret+50"]);
    });
}

#[test]
fn a_plugin_runs_again_when_its_token_is_refused() {
    with_each_client(|client| {
        let server = Mock::https_with("server", |request| {
            match &*request.header("authorization") {
                "Bearer s3cret-new" => mock::empty_list(request),
                _ => (
                    401,
                    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 401, "message": "Unauthorized"}),
                ),
            }
        });
        client
            .home
            .write("answer", exec_credential(json!({"token": "s3cret-old"})));
        client
            .home
            .write("next", exec_credential(json!({"token": "s3cret-new"})));
        client.configure(&server.cluster(), &plugin("cat answer; cp next answer"));
        client.fails("", "Unauthorized");
        assert_eq!(client.read("runs").lines().count(), 2);
    });
}

/// Wants the client's name in the form, as many do of a client with no secret.
fn issuer(request: &Request) -> (u16, Value) {
    let has = |field| request.body.split('&').any(|it| it == field);
    if request
        .line
        .starts_with("GET /realm/.well-known/openid-configuration ")
    {
        let endpoint = format!("https://{}/token", request.header("host"));
        (200, json!({"token_endpoint": endpoint}))
    } else if request.line.starts_with("POST /token ")
        && has("client_id=cli")
        && has("refresh_token=s3cret%2B1")
    {
        (
            200,
            json!({"access_token": "unused", "id_token": FRESH, "refresh_token": "s3cret+2"}),
        )
    } else {
        (400, json!({"error": "invalid_request"}))
    }
}

#[test]
fn refreshed_oidc_tokens_are_saved() {
    with_each_client(|client| {
        let (server, issuer) = (Mock::https(), Mock::https_with("server", issuer));
        let user = |id_token, refresh_token| {
            json!({"auth-provider": {"name": "oidc", "config": {
                "idp-issuer-url": issuer.url() + "/realm", "idp-certificate-authority": "authority.crt",
                "client-id": "cli", "id-token": id_token, "refresh-token": refresh_token,
            }}})
        };
        client
            .configure(&server.cluster(), &user(EXPIRED, "s3cret+1"))
            .connects("");
        let saved: Value = serde_saphyr::from_str(&client.read(".kube/config")).unwrap();
        assert_eq!(
            saved,
            kubeconfig(&server.cluster(), &user(FRESH, "s3cret+2"))
        );

        issuer.take_requests();
        client.connects("");
        assert!(issuer.take_requests().is_empty());
        assert_eq!(
            server.take_header("authorization"),
            [format!("Bearer {FRESH}")]
        );
    });
}
