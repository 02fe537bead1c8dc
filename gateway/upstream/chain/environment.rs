//! All that a chain can reach: variables, files, programs and servers. Each read and each wait is bounded.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use bytes::Bytes;
use http::{Request, Response, Uri};
use reqsign_core::{CommandExecute, CommandOutput, Context, Env, FileRead, HttpSend};
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use crate::event::{shortened, shown};
use crate::upstream::body::{chunks, read_to_end, whole};
use crate::upstream::client::Client;
use crate::upstream::cloud::signing_context;

const MAX_BYTES: usize = 1 << 20;
const MAX_ERROR_CHARS: usize = 600;
const REQUEST_TIME: Duration = Duration::from_secs(15);
/// A program may wait for a person to touch a key.
const PROGRAM_TIME: Duration = Duration::from_secs(45);
/// For all requests to a metadata service. Off that cloud there is often no answer at all.
pub(super) const METADATA_TIME: Duration = Duration::from_secs(3);

/// Without the empty ones, which the clouds' tools take for unset.
#[derive(Clone)]
pub(super) struct Variables(Arc<HashMap<String, String>>);

#[derive(Clone)]
pub(super) struct Environment {
    pub variables: Variables,
    client: Arc<Client>,
    /// The start of an address, and the server that takes the requests for it.
    redirect: Option<(&'static str, String)>,
}

impl Variables {
    pub fn of_process() -> Self {
        let all = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self(Arc::new(all.filter(|(_, value)| !value.trim().is_empty()).collect()))
    }

    pub fn set(&mut self, name: String, value: String) {
        let all = Arc::make_mut(&mut self.0);
        match value.trim().is_empty() {
            true => all.remove(&name),
            false => all.insert(name, value),
        };
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim())
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get(name).is_some_and(|own| own.eq_ignore_ascii_case(value))
    }
}

impl Environment {
    pub fn new(variables: Variables, extra_roots: Vec<CertificateDer<'static>>) -> Self {
        Self { variables, client: Arc::new(Client::new(extra_roots)), redirect: None }
    }

    /// For an address that a library has built in, and that `variable` moves in the cloud's own tools.
    pub fn redirecting(&self, start: &'static str, variable: &str) -> Self {
        let server = self.variables.get(variable).map(|server| server.trim_end_matches('/').to_owned());
        Self { redirect: server.map(|server| (start, server)), ..self.clone() }
    }

    pub fn context(&self) -> Context {
        let context = signing_context().with_env(self.clone()).with_file_read(self.clone());
        context.with_http_send(self.clone()).with_command_execute(self.clone())
    }

    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>> {
        let address = request.uri().to_string();
        if let Some((_, server)) = self.redirect.as_ref().filter(|(start, _)| address.starts_with(start)) {
            let rest = request.uri().path_and_query().map_or("/", |rest| rest.as_str());
            *request.uri_mut() = format!("{server}{rest}").parse::<Uri>()?;
        }
        let host = request.uri().host().unwrap_or_default().to_owned();
        let exchange = async {
            let (head, body) = self.client.send_as_it_is(request.map(whole)).await?.into_parts();
            let body = read_to_end(&mut chunks(body, REQUEST_TIME), MAX_BYTES).await?;
            Ok(Response::from_parts(head, body.context("its answer is too long")?))
        };
        let outcome =
            timeout(REQUEST_TIME, exchange).await.unwrap_or_else(|_| Err(anyhow!("it does not answer")));
        outcome.with_context(|| format!("cannot reach {host}"))
    }

    pub async fn execute(&self, program: &OsStr, arguments: &[impl AsRef<OsStr>]) -> io::Result<Output> {
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).env_clear().envs(self.variables.0.iter()).kill_on_drop(true);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (stdout, stderr) = (read_pipe(child.stdout.take()), read_pipe(child.stderr.take()));
        let ended = timeout(PROGRAM_TIME, async { tokio::try_join!(stdout, stderr, child.wait()) }).await;
        let (stdout, stderr, status) = ended.map_err(|_| io::Error::other("it took too long"))??;
        Ok(Output { status, stdout, stderr })
    }
}

/// Without a byte order mark.
pub(super) async fn read_file(path: &str) -> io::Result<Vec<u8>> {
    let path = path.to_owned();
    let read = move || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    };
    tokio::task::spawn_blocking(read).await?
}

/// A library's error, which may quote a server or a program at any length, as one line.
pub(super) fn one_line(error: &str) -> anyhow::Error {
    anyhow!("{}", shown(&shortened(&error.split_whitespace().collect::<Vec<_>>().join(" "), MAX_ERROR_CHARS)))
}

/// With its causes.
pub(super) fn described(error: reqsign_core::Error) -> String {
    format!("{:#}", anyhow::Error::new(error))
}

async fn read_pipe(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_BYTES as u64).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

impl Env for Environment {
    fn var(&self, name: &str) -> Option<String> {
        self.variables.get(name).map(str::to_owned)
    }

    fn vars(&self) -> HashMap<String, String> {
        self.variables.0.iter().map(|(name, value)| (name.clone(), value.trim().to_owned())).collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        self.variables.get("HOME").map(PathBuf::from).or_else(dirs::home_dir)
    }
}

impl FileRead for Environment {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(read_file(path).await?)
    }
}

impl HttpSend for Environment {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        self.send(request).await.map_err(|error| reqsign_core::Error::unexpected(format!("{error:#}")))
    }
}

impl CommandExecute for Environment {
    async fn command_execute(
        &self,
        program: &str,
        arguments: &[&str],
    ) -> reqsign_core::Result<CommandOutput> {
        let Output { status, stdout, stderr } = self.execute(program.as_ref(), arguments).await?;
        Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr })
    }
}

/// The libraries ask for it, and the variables hold secrets.
impl std::fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Environment")
    }
}
