//! What the names of the libraries of Node.js, Bun and Deno mean, and those of some common packages.

use crate::policy::code::host::FileUse::{Delete, DeleteTree, Modify, Overwrite, Read};
use crate::policy::code::host::Transfer::{Copy, CopyTree, Link, Move};
use crate::policy::code::meaning::{Meaning, Network, PeerKind};
use crate::policy::code::peers::method_named;

/// In a name, these lead to the same functions.
const TRANSPARENT: [&str; 7] = ["default", "promises", "posix", "globalThis", "global", "window", "sync"];

pub fn meaning(name: &str) -> Option<Meaning> {
    let mut names = name.split(['.', '/']).filter(|own| !TRANSPARENT.contains(own));
    let first = names.next()?.trim_start_matches("npm:");
    let last = names.next_back().unwrap_or_default();
    let last = last.strip_suffix("Sync").unwrap_or(last);
    match (first, names.next()) {
        ("fs" | "fs-extra" | "graceful-fs" | "fsp", None) => file_system(last),
        ("path", None) => path(last),
        ("Deno", None) => deno(last).or_else(|| file_system(last)).or_else(|| network(first, "", last)),
        ("Deno", Some("env")) => (last == "get").then_some(Meaning::Variable),
        (_, second) if let Some(meaning) = network(first, second.unwrap_or_default(), last) => Some(meaning),
        ("os", Some("userInfo()")) => (last == "homedir").then_some(Meaning::HomeField),
        ("process", Some("mainModule")) => matches!(last, "require" | "_load").then_some(Meaning::Import),
        ("child_process", Some("spawn()" | "exec()")) if name.contains(".stdin.") => Some(Meaning::Feed),
        ("zx", _) if last != "cd" && !name.contains('$') => meaning(name.split_once('.')?.1),
        (_, None) => other(first, last).or_else(|| global(first).filter(|_| last.is_empty())),
        _ => None,
    }
}

/// `second` is empty unless there is a name between the first and the last.
fn network(first: &str, second: &str, last: &str) -> Option<Meaning> {
    let method = if last.is_empty() { Some("") } else { method_named(last) };
    let database = |client| Meaning::object(PeerKind::Database(client));
    Some(match (first, second, last) {
        ("axios" | "got" | "ky" | "ofetch", "", "create" | "extend") | ("undici", "", "Client" | "Pool") => {
            Meaning::object(PeerKind::Client)
        }
        ("ws" | "undici", "", "WebSocket") => Meaning::SOCKET,
        ("Request", "", "") | ("undici" | "node-fetch", "", "Request") => Meaning::object(PeerKind::Prepared),
        ("fetch" | "EventSource", "", "") | ("ofetch", "", "ofetch" | "$fetch") | ("got", "", "got") => {
            Meaning::request("")
        }
        ("axios" | "got" | "ky" | "undici" | "node-fetch" | "cross-fetch" | "ofetch", "" | "stream", _) => {
            Meaning::request(method?)
        }
        ("http" | "https", "", "get" | "request") => Meaning::object(PeerKind::Started),
        ("superagent" | "needle" | "request", "", _) => {
            Meaning::Network(Network::Object(PeerKind::Started, method?))
        }
        ("http2", "", "connect") => Meaning::object(PeerKind::Connection),
        // What it sends is given later.
        ("XMLHttpRequest()", "", "open") => Meaning::Network(Network::Object(PeerKind::Started, "")),
        ("WebSocket" | "ws", "", "")
        | ("net" | "tls", "", "connect" | "createConnection")
        | ("Bun" | "Deno", "", "connect" | "connectTls")
        | ("net", "Socket()", "connect")
        | ("ssh2", "Client()", "connect")
        | ("basic-ftp", "Client()", "access") => Meaning::SOCKET,
        ("dgram", "createSocket()", "send" | "connect") => Meaning::Network(Network::Datagram),
        ("dns", "" | "Resolver()", _) if last == "lookup" || last.starts_with("resolve") => Meaning::LOOK_UP,
        ("Deno", "", "resolveDns") => Meaning::LOOK_UP,
        ("nodemailer", "", "createTransport") => Meaning::object(PeerKind::Mail),
        ("better-sqlite3" | "bun:sqlite", "", "") | ("sqlite3" | "sqlite" | "bun:sqlite", _, "Database") => {
            database("sqlite3")
        }
        ("pg", "", "Client" | "Pool") => database("psql"),
        ("mysql" | "mysql2", _, "createConnection" | "createPool") => database("mysql"),
        ("simple-git", "", "" | "simpleGit") => Meaning::object(PeerKind::Repository),
        _ => return None,
    })
}

fn global(name: &str) -> Option<Meaning> {
    Some(match name {
        "require" => Meaning::Import,
        "eval" | "Function" => Meaning::Evaluate,
        "URL" => Meaning::Url,
        "encodeURIComponent" | "encodeURI" | "String" | "Set" | "structuredClone" => Meaning::Same,
        "Map" | "Headers" => Meaning::Dictionary,
        "atob" => Meaning::Base64,
        "$" | "$()" => Meaning::Shell,
        "rimraf" | "del" | "trash" => Meaning::Files(DeleteTree),
        "glob" | "fast-glob" | "globby" => Meaning::Glob,
        "cross-spawn" | "execa" => Meaning::Start,
        // For a part of a file, whose imports are not known.
        "execSync" => Meaning::Shell,
        "spawnSync" | "execFileSync" | "spawn" | "execFile" => Meaning::Start,
        "homedir" => Meaning::Home,
        _ => return name.strip_suffix("Sync").and_then(file_system),
    })
}

fn file_system(name: &str) -> Option<Meaning> {
    Some(match name {
        "readFile" | "createReadStream" | "readJson" | "readJSON" => Meaning::File(Read),
        "writeFile" | "createWriteStream" | "outputFile" | "writeJson" | "writeJSON" | "outputJson" => {
            Meaning::Write { appends: false }
        }
        "appendFile" => Meaning::Write { appends: true },
        "open" => Meaning::Open,
        "write" => Meaning::Method("write"),
        "unlink" => Meaning::File(Delete),
        "rm" | "rmdir" => Meaning::Remove,
        "remove" | "emptyDir" | "emptydir" => Meaning::File(DeleteTree),
        "truncate" => Meaning::File(Overwrite),
        "mkdir" | "mkdirp" | "mkdirs" | "ensureDir" | "ensureFile" | "chmod" | "chown" | "utimes" => {
            Meaning::File(Modify)
        }
        "copyFile" => Meaning::Transfer(Copy),
        "cp" | "copy" => Meaning::Transfer(CopyTree),
        "rename" | "move" => Meaning::Transfer(Move),
        "link" | "symlink" => Meaning::Transfer(Link),
        "readdir" => Meaning::ListNames,
        "glob" => Meaning::Glob,
        "mkdtemp" => Meaning::Temporary,
        "realpath" => Meaning::ResolvePath,
        "exists" | "pathExists" => Meaning::FileTest,
        _ => return None,
    })
}

fn path(name: &str) -> Option<Meaning> {
    Some(match name {
        "join" => Meaning::AppendPath,
        "resolve" => Meaning::ResolvePath,
        "normalize" => Meaning::Same,
        "dirname" => Meaning::Parent,
        "basename" => Meaning::BaseName,
        "sep" => Meaning::Constant("/"),
        _ => return None,
    })
}

fn deno(name: &str) -> Option<Meaning> {
    Some(match name {
        "Command" | "run" => Meaning::Start,
        "readTextFile" => Meaning::File(Read),
        "writeTextFile" | "create" => Meaning::Write { appends: false },
        "remove" => Meaning::Remove,
        "args" => Meaning::CommandLineArguments,
        "cwd" => Meaning::WorkingDirectory,
        "chdir" => Meaning::ChangeDirectory,
        "exit" => Meaning::Exit,
        _ => return None,
    })
}

fn other(holder: &str, name: &str) -> Option<Meaning> {
    Some(match (holder, name) {
        ("child_process" | "shelljs", "exec")
        | ("execa", "execaCommand" | "command")
        | ("execa" | "zx" | "Bun" | "bun", "$" | "$()") => Meaning::Shell,
        ("child_process", "spawn" | "execFile")
        | ("execa", "execa")
        | ("Bun" | "bun" | "cross-spawn", "spawn") => Meaning::Start,
        ("child_process", "fork") | ("execa", "execaNode") => Meaning::StartProgram("node"),
        ("shelljs", "rm") => Meaning::StartProgram("rm"),
        ("shelljs", "cp") => Meaning::StartProgram("cp"),
        ("shelljs", "mv") => Meaning::StartProgram("mv"),
        ("shelljs", "cat") => Meaning::Files(Read),
        ("rimraf", "rimraf" | "native") | ("del", "delete" | "deleteAsync") => Meaning::Files(DeleteTree),
        ("glob" | "fast-glob", "glob") | ("globby", "globby") => Meaning::Glob,
        ("Bun" | "bun", "file") => Meaning::MakePath,
        ("Bun" | "bun", "write") => Meaning::Write { appends: false },
        ("process" | "Bun", "argv") => Meaning::CommandLine,
        ("process" | "Bun", "env") => Meaning::Environment,
        ("process", "cwd") => Meaning::WorkingDirectory,
        ("process", "chdir") | ("shelljs" | "zx", "cd") => Meaning::ChangeDirectory,
        ("process", "exit") => Meaning::Exit,
        ("process", "execPath") => Meaning::Constant("node"),
        ("os", "homedir") => Meaning::Home,
        ("os", "tmpdir") => Meaning::Constant("/tmp"),
        ("os", "EOL") => Meaning::Constant("\n"),
        ("require", "main") => Meaning::MainModule,
        ("module", "createRequire()") | ("process", "getBuiltinModule") => Meaning::Import,
        ("vm", "runInThisContext" | "runInNewContext") => Meaning::Evaluate,
        ("url", "fileURLToPath") => Meaning::FileOfUrl,
        ("url", "URL") => Meaning::Url,
        ("util", "promisify")
        | ("Promise", "resolve" | "all")
        | ("Object", "freeze")
        | ("Array", "from")
        | ("String", "raw")
        | ("url", "parse") => Meaning::Same,
        ("Object", "create" | "fromEntries") => Meaning::Dictionary,
        ("Object", "keys") => Meaning::Method("keys"),
        ("Object", "values") => Meaning::Method("values"),
        ("Object", "entries") => Meaning::Method("entries"),
        ("Object", "assign") => Meaning::Method("assign"),
        ("String", "fromCharCode" | "fromCodePoint") => Meaning::Characters,
        ("Buffer", "from") => Meaning::Decode,
        ("JSON", "parse") => Meaning::ParseJson,
        ("JSON", "stringify") => Meaning::Stringify,
        ("util", "format") => Meaning::Format,
        ("console", _) => Meaning::Inert,
        _ => return None,
    })
}
