//! Starting a sandbox from the outside.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::process::Command;

use super::descriptors;
use super::layout::Layout;
use super::mounts::Access;
use super::paths::{find_program, private_folder};
use super::ports::{Dialer, LOOPBACK};
use super::spec::SandboxSpec;
use super::tidier::Tidier;
#[cfg(target_os = "linux")]
use super::watcher::Watcher;

pub(super) const ONLY_LINUX: &str = "there is no sandbox for this system yet, only for Linux";
/// Where the sandbox has the socket. It is used up before the program starts.
const CONTROL_SOCKET: &str = "/dev/toolgate";
/// bubblewrap would die of the terminal's signals, and take the program with it.
const IGNORE_SIGNALS: &str = r#"trap '' HUP INT QUIT TERM USR1 USR2; exec "$@""#;
/// Where the sandbox has a copy of this program, once an upgrade has removed its file. bubblewrap reads the copy
/// from a descriptor, and closes that.
const OWN_COPY: &str = "/dev/toolgate-program";
const COPY_DESCRIPTOR: &str = "9";
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const APPARMOR_REMEDY: &str = "the sandbox cannot be set up here, so nothing was run. AppArmor restricts user namespaces on this \
    system, as on Ubuntu 24.04 (the sysctl kernel.apparmor_restrict_unprivileged_userns). To allow them for /usr/bin/bwrap alone, run:
  sudo apt install apparmor-profiles
  sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict";

/// Drop it only after its program has ended.
pub struct Sandbox {
    layout: Layout,
    #[cfg(target_os = "linux")]
    watcher: Option<Watcher>,
    /// It comes after the layout, so that it is dismissed only when all is put right.
    tidier: Option<Tidier>,
    /// The program that starts it, and its arguments up to the command.
    words: Vec<OsString>,
    /// This program's file has been replaced or removed since it started.
    is_replaced: bool,
    socket: Option<UnixListener>,
    /// How many ports lead to this machine.
    host_ports: usize,
    _scratch: TempDir,
}

/// To a sandbox that is in force.
pub struct Connection {
    /// It listens inside, for the relay.
    pub listener: TcpListener,
    /// They listen inside too.
    pub host_ports: Vec<TcpListener>,
    pub dialer: Dialer,
    /// Each byte that is written is a signal for the program, or [`super::IS_IT_STOPPED`]. Closing it ends the sandbox.
    pub signals: UnixStream,
}

impl Sandbox {
    const REMEDY: &str = "the sandbox cannot be set up here, so nothing was run. It needs Linux 5.13 with Landlock on, and \
        user namespaces: see the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns, or in a \
        container its seccomp profile";

    /// What to do about a sandbox that did not start.
    pub fn remedy() -> &'static str {
        let is_restricted = std::fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|value| value.trim() == "1");
        if is_restricted { APPARMOR_REMEDY } else { Self::REMEDY }
    }

    pub fn new(mut spec: SandboxSpec) -> Result<Self> {
        ensure!(cfg!(target_os = "linux"), ONLY_LINUX);
        spec.folder =
            spec.folder.canonicalize().with_context(|| format!("cannot find {}", spec.folder.display()))?;
        let (program, search) = (std::env::current_exe()?, std::env::var_os("PATH").unwrap_or_default());
        let successor = program.as_os_str().as_bytes().strip_suffix(b" (deleted)").map(OsStr::from_bytes);
        let is_replaced = successor.is_some();
        spec.own.guarded.push(successor.map_or_else(|| program.clone(), PathBuf::from));
        spec.denies.spared.push(program.clone());
        spec.needed.extend(spec.start.clone());
        spec.needed.extend(
            std::env::split_paths(&search).filter(|folder| folder.is_absolute()).chain(dirs::home_dir()),
        );
        let scratch = private_folder().context("cannot make a temporary folder; check TMPDIR")?;
        let layout = Layout::new(&spec, scratch.path())?;
        // One that the program could have written would confine nothing the next time.
        let found = find_program("bwrap", |path| *layout.access(path) != Access::Writable);
        let bubblewrap = found.context("the sandbox needs bubblewrap, and no `bwrap` is on PATH outside the writable folders; install the package bubblewrap")?;
        let socket = spec.port.map(|_| UnixListener::bind(scratch.path().join("link"))).transpose();
        let socket =
            socket.context("cannot make a socket in the temporary folder; set TMPDIR to a shorter path")?;
        let mut words = vec![bubblewrap.into()];
        let program = (!is_replaced).then_some(program.as_path());
        arguments(&spec, &layout, &scratch.path().join("link"), program, &mut |more| {
            words.extend(more.iter().map(Into::into))
        });
        Ok(Self {
            layout,
            #[cfg(target_os = "linux")]
            watcher: None,
            tidier: None,
            words,
            is_replaced,
            socket,
            host_ports: spec.host_ports.len(),
            _scratch: scratch,
        })
    }

    pub fn command(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new("/bin/sh");
        let script = match self.is_replaced {
            true => format!("{IGNORE_SIGNALS} {COPY_DESCRIPTOR}< /proc/$PPID/exe"),
            false => IGNORE_SIGNALS.to_owned(),
        };
        command.args(["-c", &script, "sh"]).args(&self.words).args(words);
        command
    }

    /// Where the program can write, and the exceptions within that.
    pub fn writable(&self) -> impl Iterator<Item = (&Path, bool)> {
        let mounts = self.layout.mounts.iter().map(|(path, access)| (path.as_path(), is_writable(access)));
        mounts.filter(|(path, own)| {
            path.parent().is_some_and(|parent| is_writable(self.layout.access(parent))) != *own
        })
    }

    pub fn may_write(&self, path: &Path) -> bool {
        *self.layout.access(path) == Access::Writable
    }

    /// The files and folders that the program cannot read.
    pub fn hidden(&self) -> impl Iterator<Item = PathBuf> {
        self.layout.with(&Access::Hidden)
    }

    pub fn warnings(&self) -> &[String] {
        &self.layout.warnings
    }

    /// From now on, [`Self::unguarded`] learns of changes. Call it before the program starts.
    pub fn watch(&mut self) -> Result<()> {
        #[cfg(target_os = "linux")]
        {
            let remedy = "cannot watch the guarded files, so nothing was run; raise the sysctls \
                fs.inotify.max_user_instances and fs.inotify.max_user_watches";
            self.watcher = Some(Watcher::new(&self.layout.placeholders).context(remedy)?);
        }
        Ok(())
    }

    /// Has the host put right after `process`, which runs the sandbox, even if this one is killed.
    pub fn tidy_after(&mut self, process: u32) -> Result<()> {
        self.tidier = Some(Tidier::start(process, &self.layout.placeholders)?);
        Ok(())
    }

    /// Ends with a guarded path that the kernel no longer guards. The program then has to be ended.
    pub async fn unguarded(&mut self) -> Result<PathBuf> {
        #[cfg(target_os = "linux")]
        if let Some(watcher) = &mut self.watcher {
            return watcher
                .unguarded(&mut self.layout.placeholders)
                .await
                .context("cannot watch the guarded files");
        }
        std::future::pending().await
    }

    /// Lets the program start, once every restriction is in force.
    pub async fn accept(&mut self) -> Result<Connection> {
        let socket = self.socket.as_ref().context("the sandbox has no relay")?;
        let ((mut signals, _), (dialer, _)) = (socket.accept().await?, socket.accept().await?);
        self.socket = None;
        let listener = receive_listener(&signals).await?.with_context(Self::remedy)?;
        let mut host_ports = Vec::new();
        for _ in 0..self.host_ports * LOOPBACK.len() {
            host_ports.extend(receive_listener(&signals).await?);
        }
        signals.write_u8(0).await?;
        Ok(Connection { listener, host_ports, dialer: Dialer(dialer.into()), signals })
    }
}

async fn receive_listener(link: &UnixStream) -> Result<Option<TcpListener>> {
    let Some(listener) = descriptors::receive(link).await?.map(std::net::TcpListener::from) else {
        return Ok(None);
    };
    listener.set_nonblocking(true)?;
    Ok(Some(TcpListener::from_std(listener)?))
}

#[cfg(target_os = "linux")]
impl Drop for Sandbox {
    fn drop(&mut self) {
        self.watcher.as_ref().map(|watcher| watcher.catch_up(&mut self.layout.placeholders));
    }
}

fn is_writable(access: &Access) -> bool {
    !matches!(access, Access::ReadOnly | Access::StandIn(_) | Access::Hidden)
}

fn arguments(
    spec: &SandboxSpec,
    layout: &Layout,
    socket: &Path,
    program: Option<&Path>,
    add: &mut dyn FnMut(&[&OsStr]),
) {
    macro_rules! add {
        ($($word:expr),*) => { add(&[$($word.as_ref()),*]) };
    }
    add!(
        "--unshare-user",
        "--unshare-ipc",
        "--unshare-pid",
        "--unshare-cgroup-try",
        "--as-pid-1",
        "--cap-drop",
        "ALL"
    );
    if !spec.has_network {
        add!("--unshare-net");
    }
    // Without it, root cannot be root in a namespace of its own.
    if spec.may_mount && rustix::process::geteuid().is_root() {
        add!("--cap-add", "CAP_SETFCAP");
    }
    add!("--ro-bind", "/", "/");
    for (path, access) in &layout.mounts {
        match access {
            Access::ReadOnly => add!("--ro-bind", path, path),
            Access::Writable => add!("--bind", path, path),
            Access::Copy(copy) => add!("--bind", copy, path),
            Access::StandIn(file) => add!("--ro-bind", file, path),
            Access::Link(target) => add!("--symlink", target, path),
            // Devices do not work on such a mount, so it cannot be opened.
            Access::Hidden if !path.is_dir() => add!("--ro-bind", "/dev/null", path),
            Access::Hidden | Access::Private => add!("--tmpfs", path),
        }
    }
    layout.with(&Access::Hidden).filter(|path| path.is_dir()).for_each(|folder| add!("--remount-ro", folder));
    let start = spec.start.as_ref().unwrap_or(&spec.folder);
    add!("--dev", "/dev", "--proc", "/proc", "--setenv", "TMPDIR", "/tmp", "--chdir", start);
    if spec.port.is_some() {
        add!("--bind", socket, CONTROL_SOCKET);
    }
    if program.is_none() {
        add!("--perms", "0555", "--ro-bind-data", COPY_DESCRIPTOR, OWN_COPY);
    }
    add!("--", program.unwrap_or(Path::new(OWN_COPY)), "confined");
    layout
        .mounts
        .iter()
        .filter(|(_, access)| is_writable(access) && !matches!(access, Access::Link(_)))
        .for_each(|(path, _)| add!("--writable", path));
    if spec.may_mount {
        add!("--may-mount");
    }
    if let Some(port) = spec.port {
        add!("--link", CONTROL_SOCKET, "--port", port.to_string());
    }
    spec.host_ports.iter().for_each(|port| add!("--host-port", port.to_string()));
    add!("--");
}
