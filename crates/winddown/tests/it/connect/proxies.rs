//! Proxies. What depends on a host's name is in `testbed`, where no name is looked up outside.

use super::*;

#[test]
fn loopback_is_proxied_only_by_the_kubeconfig() {
    with_each_client(|client| {
        let server = Mock::https();
        let (mut cluster, proxy) = (server.cluster(), Mock::proxy(server.address));
        client.configure(&cluster, &token());
        client.connects(&format!("HTTPS_PROXY=http://{}", proxy.address));
        assert!(proxy.take_requests().is_empty());

        cluster["proxy-url"] = format!("http://ann:p%40ss@{}", proxy.address).into();
        client.configure(&cluster, &token());
        client.connects("NO_PROXY=127.0.0.1");
        assert_eq!(
            proxy.take_header("proxy-authorization"),
            ["Basic YW5uOnBAc3M="]
        );
    });
}
