//! What real containerd does not do on request. The testbed has the rest.

use tokio::net::UnixListener;

use super::*;

async fn call(wire: &mut Wire, method: &str, payload: impl Message) -> Response {
    let request = Request {
        method: method.into(),
        payload: payload.encode_to_vec(),
        ..Request::default()
    };
    wire.send(PLUGIN_CHANNEL, 1, REQUEST, &request)
        .await
        .unwrap();
    Response::decode(&*wire.receive().await.unwrap().body).unwrap()
}

async fn with_runtime<T>(
    runtime: impl AsyncFnOnce(&mut Wire),
    plugin: impl AsyncFnOnce(&Path) -> T,
) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("nri.sock");
    let listener = UnixListener::bind(&path).unwrap();
    let runtime = async {
        let mut wire = Wire::new(listener.accept().await.unwrap().0);
        assert_eq!(wire.receive().await.unwrap().channel, RUNTIME_CHANNEL);
        runtime(&mut wire).await;
    };
    tokio::join!(plugin(&path), runtime).0
}

#[tokio::test]
async fn a_list_of_containers_may_come_in_parts() {
    let runtime = async |wire: &mut Wire| {
        call(wire, "Configure", ()).await;
        for more in [true, true, false] {
            let reply = call(wire, "Synchronize", Synchronize { more }).await;
            assert_eq!(
                SynchronizeReply::decode(&*reply.payload).unwrap().more,
                more
            );
        }
        for (uid, is_refused) in [("stopped", true), ("spared", false)] {
            let pod = Some(PodSandbox { uid: uid.into() });
            assert_eq!(
                call(wire, "CreateContainer", CreateContainer { pod })
                    .await
                    .status
                    .is_some(),
                is_refused
            );
        }
    };
    let ended = with_runtime(runtime, async |path| {
        Plugin::connect(path)
            .await?
            .serve(|uid| uid == "spared")
            .await
    });
    assert!(ended.await.unwrap_err().to_string().contains("has dropped"));
}

#[tokio::test]
async fn a_refused_registration_is_told_in_the_runtimes_words() {
    let status = Some(Status {
        code: 7,
        message: "no plugins here".into(),
    });
    let refusal = Response {
        status,
        payload: Vec::new(),
    };
    let runtime = async |wire: &mut Wire| {
        wire.send(RUNTIME_CHANNEL, 1, RESPONSE, &refusal)
            .await
            .unwrap()
    };
    let fault = with_runtime(runtime, async |path| try_registering(path, path).await).await;
    assert!(fault.unwrap_err().to_string().ends_with("no plugins here"));
}
