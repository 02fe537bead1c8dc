//! What the names of Python's libraries mean.

use crate::policy::code::host::FileUse::{Delete, DeleteTree, Modify, Overwrite, Read, ReadTree};
use crate::policy::code::host::Transfer::{Copy, CopyTree, Link, Move};
use crate::policy::code::meaning::Meaning;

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
        _ => other(name).or_else(|| method(holder, last)),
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
        "unpack_archive" => Meaning::FileAt(Modify, 1, "extract_dir"),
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
        "urllib.request.urlopen"
        | "urllib.request.build_opener().open"
        | "urllib2.urlopen"
        | "urllib.urlopen"
        | "websockets.connect"
        | "websocket.create_connection"
        | "webbrowser.open" => Meaning::Fetch,
        "urllib.request.urlretrieve" | "wget.download" => Meaning::Download,
        "urllib.parse.urlparse" | "urllib.parse.urlsplit" | "urllib.request.Request" | "urllib2.Request" => {
            Meaning::Url
        }
        "http.client.HTTPConnection"
        | "http.client.HTTPSConnection"
        | "socket.create_connection"
        | "socket.socket().connect"
        | "socket.socket().connect_ex"
        | "asyncio.open_connection"
        | "ftplib.FTP"
        | "ftplib.FTP_TLS"
        | "smtplib.SMTP"
        | "smtplib.SMTP_SSL"
        | "telnetlib.Telnet"
        | "paramiko.SSHClient().connect"
        | "urllib3.HTTPConnectionPool"
        | "urllib3.HTTPSConnectionPool" => Meaning::Connect,
        "sys.argv" => Meaning::CommandLine,
        "sys.executable" => Meaning::Constant("python3"),
        "subprocess.Popen().communicate" | "subprocess.Popen().stdin.write" => Meaning::Feed,
        "pwd.getpwuid().pw_dir" => Meaning::HomeField,
        "types.SimpleNamespace" | "argparse.Namespace" | "collections.OrderedDict" => Meaning::Dictionary,
        "sys.exit" => Meaning::Exit,
        "sys.path.insert" | "sys.path.append" => Meaning::AddModuleFolder,
        "importlib.import_module" => Meaning::Import,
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

/// For the objects that a library has made, and the functions that are the same as their methods.
fn method(holder: &str, name: &str) -> Option<Meaning> {
    let is_http = HTTP_CLIENTS.contains(&holder.split('.').next()?);
    let is_pool = holder.ends_with("Executor()") || holder.ends_with("Pool()");
    let is_archive = holder.starts_with("tarfile.") || holder.starts_with("zipfile.");
    Some(match name {
        "get" | "post" | "put" | "patch" | "delete" | "head" | "options" | "request" | "stream"
        | "Client" | "AsyncClient" | "ClientSession" | "Request" | "urlopen" | "ws_connect"
            if is_http =>
        {
            Meaning::Fetch
        }
        "connect" if holder.ends_with("wrap_socket()") => Meaning::Connect,
        "submit" | "apply" | "apply_async" if is_pool => Meaning::Call,
        "map" | "imap" | "imap_unordered" if is_pool => Meaning::Map,
        "extractall" if is_archive => Meaning::File(Modify),
        "add_argument" => Meaning::DeclareArgument { is_nested: holder.contains("add_parser()") },
        "add_subparsers" => Meaning::DeclareSubcommand,
        "parse_args" if holder.starts_with("argparse.") => Meaning::ParseArguments,
        _ => return None,
    })
}
