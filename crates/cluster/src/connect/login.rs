//! Puts credentials on each request, and renews them when they expire or are refused. A refused
//! request is not sent again.
//! <https://github.com/kubernetes/client-go/blob/v0.34.3/plugin/pkg/client/auth/exec/exec.go#L338>

use std::{fs, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use base64::prelude::*;
use http::{HeaderValue, Request, Response, StatusCode, header::AUTHORIZATION};
use jiff::Timestamp;
use kube::{
    Client,
    client::{Body, ConfigExt},
};
use secrecy::ExposeSecret;
use tokio::{sync::Mutex, task, time};
use tower::{BoxError, ServiceBuilder};

use super::{exec, kubeconfig::Target, oidc, tls::Identity, transport};

const TOKEN_FILE_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    pub expires: Option<Timestamp>,
}

type Session = Arc<(Credentials, Client)>;

struct Login {
    target: Target,
    session: Option<Session>,
}

pub async fn client(target: Target, timeout: Option<Duration>) -> Result<Client> {
    let namespace = target.config.default_namespace.clone();
    let layers = ServiceBuilder::new()
        .layer(target.config.base_uri_layer())
        .layer(target.config.extra_headers_layer()?);
    let mut login = Login {
        target,
        session: None,
    };
    // A plugin that fails, or asks a question, does so once and before any request's time runs.
    login.session(None).await?;
    let login = Arc::new(Mutex::new(login));
    let service = layers.service_fn(move |request| send(login.clone(), request, timeout));
    Ok(Client::new(service, namespace))
}

async fn send(
    login: Arc<Mutex<Login>>,
    mut request: Request<Body>,
    timeout: Option<Duration>,
) -> Result<Response<Body>, BoxError> {
    // In a task of its own, so that a caller who gives up cannot lose a token that is half renewed.
    let session = |refused| {
        let login = login.clone();
        task::spawn(async move { login.lock().await.session(refused).await })
    };
    let used = session(None).await?.map_err(|fault| format!("{fault:#}"))?;
    let (credentials, transport) = &*used;
    if let Some(value) = credentials.authorization.clone() {
        request.headers_mut().insert(AUTHORIZATION, value);
    }
    let timeout = timeout.unwrap_or(Duration::MAX);
    let response = time::timeout(timeout, transport.send(request)).await;
    let response = response.map_err(|_| format!("no answer within {timeout:?}"))??;
    if response.status() == StatusCode::UNAUTHORIZED {
        _ = session(Some(used)).await;
    }
    Ok(response)
}

impl Login {
    async fn session(&mut self, refused: Option<Session>) -> Result<Session> {
        if let Some(session) = &self.session
            && session.0.expires.is_none_or(|end| Timestamp::now() < end)
            && refused.is_none_or(|it| !Arc::ptr_eq(&it, session))
        {
            return Ok(session.clone());
        }
        let credentials = self.credentials().await.context("cannot log in")?;
        // A connection keeps the certificate with which it was opened.
        let transport = match self.session.as_deref() {
            Some((old, transport)) if old.identity == credentials.identity => transport.clone(),
            _ => transport::open(&self.target.config, credentials.identity.as_ref())?,
        };
        let session = Arc::new((credentials, transport));
        Ok(self.session.insert(session).clone())
    }

    async fn credentials(&mut self) -> Result<Credentials> {
        let user = &mut self.target.config.auth_info;
        let mut found = Credentials::default();
        let data = user.client_certificate_data.as_deref();
        if let Some(chain) = load(data, &user.client_certificate)? {
            let data = user.client_key_data.as_ref().map(|it| it.expose_secret());
            let key = load(data, &user.client_key)?.context("the client certificate has no key")?;
            found.identity = Some(Identity(chain, key));
        }
        // <https://github.com/kubernetes/client-go/blob/v0.34.3/transport/token_source.go#L134>
        if let Some(file) = &user.token_file {
            found.expires = Some(Timestamp::now() + TOKEN_FILE_PERIOD);
            match fs::read_to_string(file) {
                Ok(text) if !text.trim().is_empty() => user.token = Some(text.trim().into()),
                _ if user.token.is_some() => {}
                Ok(_) => bail!("{file} is empty"),
                Err(fault) => bail!("{file}: {fault}"),
            }
        }
        if let Some(token) = &user.token {
            found.authorization = Some(header("Bearer", token.expose_secret())?);
        } else if let Some(name) = &user.username {
            let password = user.password.as_ref().map_or("", |it| it.expose_secret());
            found.authorization = Some(basic(name, password)?);
        } else if let (Some(_), Some((file, name))) = (&user.auth_provider, &self.target.user_entry)
        {
            let (token, expires) = oidc::id_token(file, name).await?;
            (found.authorization, found.expires) = (Some(header("Bearer", &token)?), Some(expires));
        } else if let (Some(plugin), None) = (user.exec.clone(), &found.identity) {
            return task::spawn_blocking(move || exec::run(&plugin)).await?;
        }
        Ok(found)
    }
}

pub fn basic(name: &str, password: &str) -> Result<HeaderValue> {
    let pair = BASE64_STANDARD.encode(format!("{name}:{password}"));
    header("Basic", &pair)
}

pub fn header(scheme: &str, secret: &str) -> Result<HeaderValue> {
    let mut value =
        HeaderValue::try_from(format!("{scheme} {secret}").trim_end()).context("bad token")?;
    value.set_sensitive(true);
    Ok(value)
}

fn load(data: Option<&str>, file: &Option<String>) -> Result<Option<Vec<u8>>> {
    Ok(match (data, file) {
        (Some(data), _) => Some(BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""))?),
        (_, Some(file)) => Some(fs::read(file).context(file.clone())?),
        _ => None,
    })
}
