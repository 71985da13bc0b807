//! The `oidc` auth provider: refreshes the ID token, and saves it.
//! <https://github.com/kubernetes/client-go/blob/v0.34.3/plugin/pkg/client/auth/oidc/oidc.go#L221>

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use http::{Request, header};
use jiff::Timestamp;
use kube::config::{Cluster, Kubeconfig};
use serde_json::{Value, json};

use super::{kubeconfig, login::basic, transport};

type Settings = HashMap<String, String>;

const FORM: &str = "application/x-www-form-urlencoded";
/// A token with less time left may expire on its way.
const MARGIN_SECONDS: i64 = 10;

/// Reads the file each time, since kubectl may have spent the refresh token meanwhile.
pub async fn id_token(file: &Path, user: &str) -> Result<(String, Timestamp)> {
    let settings = settings_in(&mut read(file)?, user)?.clone();
    if let Some(token) = settings.get("id-token")
        && let Some(end) = expiry(token).filter(|end| Timestamp::now() < *end)
    {
        return Ok((token.clone(), end));
    }
    // A refresh token may work only once, so first see that its successor can be saved.
    let unsaved = || format!("cannot save new tokens in {}", file.display());
    let trial = fs::File::options().write(true).open(file);
    trial.with_context(unsaved)?;

    let answer = refresh(&settings).await?;
    let field = |key| answer[key].as_str().filter(|it| !it.is_empty());
    let token = field("id_token").context("the issuer sent no id_token")?;
    let mut config = read(file)?;
    let saved = settings_in(&mut config, user)?;
    saved.insert("id-token".into(), token.into());
    saved.extend(field("refresh_token").map(|it| ("refresh-token".into(), it.into())));
    // In place, as kubectl does, so that links, owner and mode stay.
    fs::write(file, serde_saphyr::to_string(&config)?).with_context(unsaved)?;
    let end = expiry(token).context("the id_token is no JWT")?;
    Ok((token.into(), end))
}

/// Leaves relative paths as they are.
fn read(file: &Path) -> Result<Kubeconfig> {
    Kubeconfig::from_yaml(&fs::read_to_string(file)?).map_err(kubeconfig::without_secrets)
}

fn settings_in<'a>(config: &'a mut Kubeconfig, user: &str) -> Result<&'a mut Settings> {
    let entry = config.auth_infos.iter_mut().find(|it| it.name == user);
    let provider = entry.and_then(|it| it.auth_info.as_mut()?.auth_provider.as_mut());
    let oidc = provider.filter(|it| it.name == "oidc");
    let settings = oidc.map(|it| &mut it.config);
    settings.context("the only auth-provider is oidc; use an exec plugin")
}

fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?);
    let end = serde_json::from_slice::<Value>(&claims.ok()?).ok()?["exp"].as_f64()?;
    Timestamp::from_second((end as i64).saturating_sub(MARGIN_SECONDS)).ok()
}

async fn refresh(settings: &Settings) -> Result<Value> {
    let setting = |key| settings.get(key).map_or("", String::as_str);
    let [token, id, secret] = ["refresh-token", "client-id", "client-secret"]
        .map(|key| String::from_iter(form_urlencoded::byte_serialize(setting(key).as_bytes())));
    ensure!(!token.is_empty(), "no valid id-token, and no refresh-token");
    let issuer = setting("idp-issuer-url").trim_end_matches('/');
    let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
    let discovery = ask(settings, discovery.body(String::new())?).await?;
    let endpoint = discovery["token_endpoint"].as_str();
    let endpoint = endpoint.context("the issuer has no token_endpoint")?;
    let post = || Request::post(endpoint).header(header::CONTENT_TYPE, FORM);

    // Some issuers want the client's name in the header, and others in the form.
    let mut form = format!("grant_type=refresh_token&refresh_token={token}");
    let in_header = post().header(header::AUTHORIZATION, basic(&id, &secret)?);
    if let Ok(answer) = ask(settings, in_header.body(form.clone())?).await {
        return Ok(answer);
    }
    form += &format!("&client_id={id}");
    if !secret.is_empty() {
        form += &format!("&client_secret={secret}");
    }
    ask(settings, post().body(form)?).await
}

async fn ask(settings: &Settings, request: Request<String>) -> Result<Value> {
    let url = request.uri().to_string();
    let issuer = json!({
        "server": url, "certificate-authority": settings.get("idp-certificate-authority"),
        "certificate-authority-data": settings.get("idp-certificate-authority-data"),
    });
    let issuer = kubeconfig::overlay(Cluster::default(), issuer)?;
    let config = kubeconfig::server_config(&issuer, Default::default())?;
    let request = request.map(|form| form.into_bytes().into());
    let response = transport::open(&config, None)?.send(request).await;
    let response = response.with_context(|| format!("cannot reach {url}"))?;
    let status = response.status();
    ensure!(status.is_success(), "{url} answered {status}");
    let body = response.into_body().collect_bytes().await?;
    Ok(serde_json::from_slice(&body)?)
}
