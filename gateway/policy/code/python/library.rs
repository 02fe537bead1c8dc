//! What the names of Python's libraries mean.

use crate::policy::code::host::FileUse::{Delete, DeleteTree, Modify, Overwrite, Read, ReadTree};
use crate::policy::code::host::Transfer::{Copy, CopyTree, Link, Move};
use crate::policy::code::meaning::{Meaning, Network, PeerKind};
use crate::policy::code::peers::method_named;

const HTTP_CLIENTS: [&str; 7] =
    ["requests", "httpx", "aiohttp", "urllib3", "httplib2", "niquests", "curl_cffi"];

/// The standard modules that short pieces of code use most.
const COMMON_MODULES: [&str; 32] = [
    "argparse",
    "ast",
    "asyncio",
    "base64",
    "collections",
    "csv",
    "datetime",
    "functools",
    "glob",
    "hashlib",
    "http",
    "importlib",
    "io",
    "itertools",
    "json",
    "math",
    "os",
    "pathlib",
    "random",
    "re",
    "shlex",
    "shutil",
    "socket",
    "sqlite3",
    "statistics",
    "subprocess",
    "sys",
    "tempfile",
    "textwrap",
    "time",
    "tomllib",
    "urllib",
];

pub fn is_common_module(name: &str) -> bool {
    COMMON_MODULES.contains(&name.split('.').next().unwrap_or_default())
}

pub fn meaning(name: &str) -> Option<Meaning> {
    let name = name.strip_prefix("builtins.").or(name.strip_prefix("__builtins__.")).unwrap_or(name);
    let (holder, last) = name.rsplit_once('.').unwrap_or(("", name));
    match holder {
        "" => builtin(last),
        "os" | "posix" | "aiofiles.os" => operating_system(last),
        "os.path" | "posixpath" | "ntpath" => path(last),
        "shutil" => shell_utility(last),
        _ => other(name).or_else(|| network(holder, last)).or_else(|| method(holder, last)),
    }
}

fn builtin(name: &str) -> Option<Meaning> {
    Some(match name {
        "open" => Meaning::Open,
        "exec" | "eval" => Meaning::Evaluate,
        "__import__" => Meaning::ImportRoot,
        "getattr" => Meaning::Attribute,
        "print" => Meaning::Print,
        "repr" | "type" | "isinstance" | "callable" | "hasattr" | "help" | "dir" | "id" => Meaning::Inert,
        "str" => Meaning::Method("to_s"),
        "compile" | "bytes" | "iter" | "vars" => Meaning::Same,
        "list" | "tuple" | "set" | "frozenset" => Meaning::Method("copy"),
        "sorted" => Meaning::Method("sorted"),
        "reversed" => Meaning::Method("reversed"),
        "enumerate" => Meaning::Method("entries"),
        "len" => Meaning::Method("length"),
        "globals" => Meaning::Globals,
        "dict" => Meaning::Dictionary,
        "map" => Meaning::Map,
        "zip" => Meaning::Zip,
        "chr" => Meaning::Characters,
        "exit" | "quit" => Meaning::Exit,
        // For a part of a file, whose imports are not known.
        "Path" => Meaning::MakePath,
        _ => return None,
    })
}

fn operating_system(name: &str) -> Option<Meaning> {
    Some(match name {
        "system" | "popen" => Meaning::Shell,
        "execl" | "execle" | "execlp" | "execlpe" | "execv" | "execve" | "execvp" | "execvpe"
        | "posix_spawn" | "posix_spawnp" => Meaning::StartNamed(0),
        "spawnl" | "spawnle" | "spawnlp" | "spawnlpe" | "spawnv" | "spawnve" | "spawnvp" | "spawnvpe" => {
            Meaning::StartNamed(1)
        }
        "remove" | "unlink" => Meaning::File(Delete),
        "truncate" => Meaning::File(Overwrite),
        "mkdir" | "makedirs" | "rmdir" | "removedirs" | "chmod" | "chown" | "utime" | "mkfifo" => {
            Meaning::File(Modify)
        }
        "rename" | "renames" | "replace" => Meaning::Transfer(Move),
        "link" | "symlink" => Meaning::Transfer(Link),
        "open" => Meaning::Open,
        "O_RDONLY" | "O_CREAT" | "O_EXCL" => Meaning::Constant(""),
        "O_WRONLY" | "O_RDWR" => Meaning::Constant("x"),
        "O_TRUNC" => Meaning::Constant("w"),
        "O_APPEND" => Meaning::Constant("a"),
        "fdopen" | "fspath" | "fsencode" | "fsdecode" => Meaning::Same,
        "write" => Meaning::Method("write"),
        "listdir" => Meaning::ListNames,
        "scandir" => Meaning::ListPaths,
        "walk" => Meaning::Walk,
        "getcwd" => Meaning::WorkingDirectory,
        "chdir" => Meaning::ChangeDirectory,
        "environ" => Meaning::Environment,
        "getenv" => Meaning::Variable,
        "sep" => Meaning::Constant("/"),
        "curdir" => Meaning::Constant("."),
        "pardir" => Meaning::Constant(".."),
        "linesep" => Meaning::Constant("\n"),
        "_exit" => Meaning::Exit,
        _ => return None,
    })
}

fn path(name: &str) -> Option<Meaning> {
    Some(match name {
        "join" => Meaning::JoinPath,
        "expanduser" => Meaning::ExpandUser,
        "expandvars" => Meaning::ExpandVariables,
        "abspath" | "realpath" => Meaning::ResolvePath,
        "normpath" | "normcase" => Meaning::Same,
        "dirname" => Meaning::Parent,
        "basename" => Meaning::BaseName,
        "exists" | "lexists" | "isdir" | "isfile" | "islink" => Meaning::FileTest,
        "sep" => Meaning::Constant("/"),
        _ => return None,
    })
}

fn shell_utility(name: &str) -> Option<Meaning> {
    Some(match name {
        "rmtree" => Meaning::File(DeleteTree),
        "copy" | "copy2" | "copyfile" => Meaning::Transfer(Copy),
        "copytree" => Meaning::Transfer(CopyTree),
        "move" => Meaning::Transfer(Move),
        "chown" => Meaning::File(Modify),
        "make_archive" => Meaning::FileAt(ReadTree, 2, "root_dir"),
        "unpack_archive" => Meaning::Unpack(1, "extract_dir"),
        "which" => Meaning::Which,
        _ => return None,
    })
}

fn other(name: &str) -> Option<Meaning> {
    Some(match name {
        "subprocess.run"
        | "subprocess.call"
        | "subprocess.check_call"
        | "subprocess.check_output"
        | "subprocess.Popen"
        | "subprocess.getoutput"
        | "subprocess.getstatusoutput"
        | "asyncio.create_subprocess_shell"
        | "asyncio.subprocess.create_subprocess_shell"
        | "pty.spawn"
        | "pexpect.run"
        | "invoke.run" => Meaning::Shell,
        "asyncio.create_subprocess_exec" | "asyncio.subprocess.create_subprocess_exec" | "pexpect.spawn" => {
            Meaning::Start
        }
        "io.open" | "io.FileIO" | "codecs.open" | "gzip.open" | "bz2.open" | "lzma.open" | "tarfile.open"
        | "zipfile.ZipFile" | "aiofiles.open" => Meaning::Open,
        "fileinput.input"
        | "linecache.getline"
        | "linecache.getlines"
        | "pandas.read_csv"
        | "pandas.read_json"
        | "pandas.read_table"
        | "numpy.loadtxt"
        | "configparser.ConfigParser().read"
        | "configparser.RawConfigParser().read"
        | "dotenv.dotenv_values" => Meaning::File(Read),
        "send2trash.send2trash" | "distutils.dir_util.remove_tree" => Meaning::File(DeleteTree),
        "pathlib.Path"
        | "pathlib.PosixPath"
        | "pathlib.PurePath"
        | "pathlib.PurePosixPath"
        | "pathlib.WindowsPath" => Meaning::MakePath,
        "pathlib.Path.home" | "Path.home" => Meaning::Home,
        "pathlib.Path.cwd" | "Path.cwd" => Meaning::WorkingDirectory,
        "pathlib.Path.unlink" => Meaning::File(Delete),
        "glob.glob" | "glob.iglob" => Meaning::Glob,
        "contextlib.chdir" => Meaning::ChangeDirectory,
        "tempfile.mkdtemp" | "tempfile.mktemp" | "tempfile.TemporaryDirectory" => Meaning::Temporary,
        "tempfile.gettempdir" => Meaning::Constant("/tmp"),
        "urllib.parse.urlparse" | "urllib.parse.urlsplit" | "httpx.URL" | "yarl.URL" => Meaning::Url,
        "urllib.parse.urljoin" => Meaning::JoinUrl,
        "urllib.parse.quote" | "urllib.parse.quote_plus" | "sqlalchemy.text" | "contextlib.closing" => {
            Meaning::Same
        }
        "unittest.main" | "pytest.main" => Meaning::RunTests,
        "importlib.util.spec_from_file_location" | "importlib.machinery.SourceFileLoader" => {
            Meaning::LoadFile
        }
        "sys.argv" => Meaning::CommandLine,
        "sys.executable" => Meaning::Constant("python3"),
        "subprocess.Popen().communicate" | "subprocess.Popen().stdin.write" => Meaning::Feed,
        "pwd.getpwuid().pw_dir" => Meaning::HomeField,
        "types.SimpleNamespace" | "argparse.Namespace" | "collections.OrderedDict" => Meaning::Dictionary,
        "sys.exit" => Meaning::Exit,
        "sys.path.insert" | "sys.path.append" => Meaning::AddModuleFolder,
        "importlib.import_module" | "runpy.run_module" => Meaning::Import,
        "runpy.run_path" => Meaning::RunFile,
        "shlex.split" => Meaning::SplitWords,
        "shlex.quote" | "pipes.quote" => Meaning::Quote,
        "shlex.join" | "subprocess.list2cmdline" => Meaning::JoinQuoted,
        "textwrap.dedent" => Meaning::Dedent,
        "base64.b64decode"
        | "base64.urlsafe_b64decode"
        | "base64.standard_b64decode"
        | "base64.decodebytes" => Meaning::Base64,
        "bytes.fromhex" | "binascii.unhexlify" => Meaning::Hex,
        "json.loads" => Meaning::ParseJson,
        "functools.partial" => Meaning::Partial,
        "threading.Thread"
        | "threading.Timer"
        | "multiprocessing.Process"
        | "atexit.register"
        | "asyncio.to_thread" => Meaning::Call,
        "asyncio.run"
        | "asyncio.wait_for"
        | "asyncio.create_task"
        | "tqdm.tqdm"
        | "copy.copy"
        | "copy.deepcopy" => Meaning::Same,
        "inspect.getsource" | "inspect.signature" | "pprint.pprint" => Meaning::Inert,
        "json.dumps" => Meaning::Stringify,
        _ => return None,
    })
}

fn network(holder: &str, name: &str) -> Option<Meaning> {
    let is_http = HTTP_CLIENTS.contains(&holder.split('.').next()?) && !holder.contains('(');
    let is_socket = holder == "socket.socket()" || holder.ends_with("wrap_socket()");
    Some(match (holder, name) {
        ("urllib.request" | "urllib2" | "urllib", "urlopen") | ("webbrowser", "open" | "open_new_tab") => {
            Meaning::request("")
        }
        ("urllib.request" | "urllib", "urlretrieve") | ("wget", "download") => Meaning::DOWNLOAD,
        ("urllib.request" | "urllib2", "Request") | ("pycurl", "Curl") => Meaning::object(PeerKind::Prepared),
        ("urllib.request" | "urllib2", "build_opener") => Meaning::Network(Network::Opener),
        ("http.client" | "httplib", "HTTPConnection" | "HTTPSConnection")
        | ("urllib3", "HTTPConnectionPool" | "HTTPSConnectionPool" | "connection_from_url") => {
            Meaning::object(PeerKind::Connection)
        }
        (
            _,
            "Session" | "session" | "AsyncSession" | "Client" | "AsyncClient" | "ClientSession"
            | "PoolManager" | "Http",
        ) if is_http => Meaning::object(PeerKind::Client),
        (_, "Request") if is_http => Meaning::object(PeerKind::Prepared),
        _ if is_http => Meaning::request(method_named(name)?),
        (_, "connect" | "connect_ex") if is_socket => Meaning::SOCKET,
        (_, "sendto") if is_socket => Meaning::Network(Network::Datagram),
        (_, "connect") if holder.starts_with("websockets") => Meaning::SOCKET,
        ("socket" | "websocket", "create_connection")
        | ("websocket", "WebSocketApp")
        | ("asyncio", "open_connection")
        | ("ftplib", "FTP" | "FTP_TLS")
        | ("telnetlib", "Telnet")
        | ("paramiko", "Transport")
        | ("fabric" | "pysftp", "Connection")
        | ("xmlrpc.client", "ServerProxy")
        | ("logging.handlers", "HTTPHandler" | "SocketHandler" | "DatagramHandler")
        | (
            "paramiko.SSHClient()"
            | "paramiko.client.SSHClient()"
            | "asyncssh"
            | "ftplib.FTP()"
            | "ftplib.FTP_TLS()"
            | "websocket.WebSocket()"
            | "socketio.Client()",
            "connect",
        ) => Meaning::SOCKET,
        ("socket", "gethostbyname" | "gethostbyname_ex" | "getaddrinfo")
        | ("dns.resolver" | "dns.resolver.Resolver()" | "dns.asyncresolver", "resolve" | "query") => {
            Meaning::LOOK_UP
        }
        ("smtplib" | "aiosmtplib", "SMTP" | "SMTP_SSL" | "LMTP") => Meaning::object(PeerKind::Mail),
        ("sqlite3" | "aiosqlite", "connect") => Meaning::object(PeerKind::Database("sqlite3")),
        ("duckdb", "connect") => Meaning::object(PeerKind::Database("duckdb")),
        ("psycopg" | "psycopg2" | "asyncpg", "connect") | ("sqlalchemy", "create_engine") => {
            Meaning::object(PeerKind::Database("psql"))
        }
        ("pymysql" | "MySQLdb" | "mysql.connector", "connect") => {
            Meaning::object(PeerKind::Database("mysql"))
        }
        ("git.Repo", "clone_from") => Meaning::CloneRepository,
        ("git", "Repo") | ("git.Repo", "init") => Meaning::object(PeerKind::Repository),
        _ => return None,
    })
}

/// For the objects that a library has made, and the functions that are the same as their methods.
fn method(holder: &str, name: &str) -> Option<Meaning> {
    let is_pool = holder.ends_with("Executor()") || holder.ends_with("Pool()");
    let is_archive = holder.starts_with("tarfile.") || holder.starts_with("zipfile.");
    Some(match name {
        "submit" | "apply" | "apply_async" if is_pool => Meaning::Call,
        "map" | "imap" | "imap_unordered" if is_pool => Meaning::Map,
        "extractall" if is_archive => Meaning::Unpack(0, "path"),
        "add_argument" => Meaning::DeclareArgument { is_nested: holder.contains("add_parser()") },
        "add_subparsers" => Meaning::DeclareSubcommand,
        "parse_args" if holder.starts_with("argparse.") => Meaning::ParseArguments,
        _ => return None,
    })
}
