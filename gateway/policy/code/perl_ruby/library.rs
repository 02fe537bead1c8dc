//! What the names of the libraries of Perl and Ruby mean.

use crate::policy::code::host::FileUse::{Delete, DeleteTree, Modify, Overwrite, Read};
use crate::policy::code::host::Transfer::{Copy, CopyTree, Link, Move};
use crate::policy::code::meaning::{Meaning, Network, PeerKind};
use crate::policy::code::peers::method_named;

const PERL_CLIENTS: [&str; 5] = ["LWP::UserAgent", "HTTP::Tiny", "Mojo::UserAgent", "WWW::Mechanize", "Furl"];

/// Perl's modules put their functions among the program's own, so most names count without the module.
pub fn perl_meaning(name: &str) -> Option<Meaning> {
    let last = name.rsplit(['.', ':']).next()?;
    let holder = name[..name.len() - last.len()].trim_end_matches(['.', ':']);
    let is_simple = matches!(holder, "" | "LWP::Simple");
    Some(match last {
        "new" if PERL_CLIENTS.contains(&holder) => Meaning::object(PeerKind::Client),
        "new" if holder.starts_with("IO::Socket::") && holder != "IO::Socket::UNIX" => Meaning::SOCKET,
        "new" if matches!(holder, "Net::FTP" | "Net::Telnet" | "Net::OpenSSH") => Meaning::SOCKET,
        "new" if holder == "Net::SMTP" => Meaning::object(PeerKind::Mail),
        "new" if holder == "HTTP::Request" => Meaning::object(PeerKind::Prepared),
        "new" if holder == "URI" => Meaning::Url,
        "GET" if holder.is_empty() => Meaning::object(PeerKind::Prepared),
        "POST" | "PUT" if holder.is_empty() => Meaning::Network(Network::Object(PeerKind::Prepared, "POST")),
        "gethostbyname" | "getaddrinfo" => Meaning::LOOK_UP,
        // Its result is the address of a socket.
        "inet_aton" => Meaning::SOCKET,
        "new" if name == "IO::File.new" => Meaning::Open,
        "system" | "exec" | "run3" | "capturex" | "systemx" => Meaning::Start,
        "readpipe" => Meaning::Shell,
        "unlink" => Meaning::Files(Delete),
        "rmtree" | "remove_tree" | "pathrmdir" => Meaning::Files(DeleteTree),
        "mkdir" | "rmdir" | "mkpath" | "make_path" | "chmod" | "chown" | "utime" => Meaning::Files(Modify),
        "truncate" => Meaning::File(Overwrite),
        "rename" | "move" | "mv" => Meaning::Transfer(Move),
        "copy" | "cp" => Meaning::Transfer(Copy),
        "dircopy" | "rcopy" => Meaning::Transfer(CopyTree),
        "link" | "symlink" => Meaning::Transfer(Link),
        "read_file" | "read_text" | "read_lines" => Meaning::File(Read),
        "write_file" | "write_text" => Meaning::Write { appends: false },
        "append_file" => Meaning::Write { appends: true },
        "get" | "head" | "getprint" if is_simple => Meaning::request("GET"),
        "getstore" | "mirror" if is_simple => Meaning::DOWNLOAD,
        "glob" | "bsd_glob" => Meaning::Glob,
        "path" => Meaning::MakePath,
        "catfile" | "catdir" => Meaning::AppendPath,
        "abs_path" | "rel2abs" | "realpath" => Meaning::ResolvePath,
        "dirname" => Meaning::Parent,
        "basename" => Meaning::BaseName,
        "cwd" | "getcwd" => Meaning::WorkingDirectory,
        "my_home" => Meaning::Home,
        "chdir" => Meaning::ChangeDirectory,
        "tempdir" => Meaning::Temporary,
        "%ENV" => Meaning::Environment,
        "@ARGV" => Meaning::CommandLine,
        "$^X" => Meaning::Constant("perl"),
        "eval" => Meaning::Evaluate,
        "require" => Meaning::Import,
        "do" => Meaning::RunFile,
        "sprintf" => Meaning::Format,
        "chr" => Meaning::Characters,
        "lc" => Meaning::Method("lower"),
        "uc" => Meaning::Method("upper"),
        "decode_base64" => Meaning::Base64,
        "exit" | "die" => Meaning::Exit,
        "print" | "say" | "printf" | "warn" => Meaning::Inert,
        _ => return None,
    })
}

pub fn ruby_meaning(name: &str) -> Option<Meaning> {
    let (holder, last) = name.rsplit_once('.').unwrap_or(("Kernel", name));
    Some(match (holder, last) {
        ("Kernel", "system" | "exec" | "spawn" | "sh")
        | ("Process" | "PTY", "spawn" | "exec")
        | ("Open3", _) => Meaning::Start,
        ("IO", "popen") => Meaning::Shell,
        ("FileUtils" | "FileUtils.Verbose", _) => return file_utility(last),
        ("File" | "IO", "read" | "readlines" | "binread" | "foreach") | ("YAML" | "JSON", "load_file") => {
            Meaning::File(Read)
        }
        ("File" | "IO", "write" | "binwrite") => Meaning::Write { appends: false },
        ("File" | "Kernel" | "URI", "open") | ("File", "new") => Meaning::Open,
        ("File", "delete" | "unlink") => Meaning::Files(Delete),
        ("File", "truncate") => Meaning::File(Overwrite),
        ("File", "chmod" | "chown") | ("Dir", "mkdir" | "rmdir" | "delete" | "unlink") => {
            Meaning::Files(Modify)
        }
        ("File", "rename") => Meaning::Transfer(Move),
        ("File", "link" | "symlink") => Meaning::Transfer(Link),
        ("File", "join") => Meaning::AppendPath,
        ("File", "expand_path" | "absolute_path" | "realpath") => Meaning::ExpandPath,
        ("File", "dirname") => Meaning::Parent,
        ("File", "basename") => Meaning::BaseName,
        ("File" | "Dir", "exist?" | "exists?" | "directory?" | "file?" | "symlink?") => Meaning::FileTest,
        ("Dir", "home") => Meaning::Home,
        ("Dir" | "Pathname", "pwd" | "getwd") => Meaning::WorkingDirectory,
        ("Dir", "chdir") => Meaning::ChangeDirectory,
        ("Dir", "glob") => Meaning::Glob,
        ("Dir", "children" | "each_child") => Meaning::ListNames,
        ("Dir", "mktmpdir") => Meaning::Temporary,
        ("Dir", "tmpdir") => Meaning::Constant("/tmp"),
        ("Kernel", "Pathname") | ("Pathname", "new") => Meaning::MakePath,
        ("Kernel", "URI") | ("URI", "parse") => Meaning::Url,
        ("URI", "join") => Meaning::JoinUrl,
        ("Net.HTTP", "start" | "new") => Meaning::object(PeerKind::Connection),
        ("Faraday" | "Excon" | "HTTPClient", "new") => Meaning::object(PeerKind::Client),
        ("Net.HTTP" | "Faraday" | "HTTParty" | "RestClient" | "HTTP" | "Excon", _) => {
            Meaning::request(method_named(last)?)
        }
        (_, "new") if let Some(verb) = holder.strip_prefix("Net.HTTP.") => {
            Meaning::Network(Network::Object(PeerKind::Prepared, method_named(&verb.to_lowercase())?))
        }
        ("TCPSocket" | "Net.FTP", "new" | "open")
        | ("Socket", "tcp")
        | ("UDPSocket.new()", "connect")
        | ("Net.SSH" | "Net.SFTP" | "Net.SCP", "start" | "upload!") => Meaning::SOCKET,
        ("Resolv" | "Resolv.DNS.new()" | "IPSocket", "getaddress" | "getaddresses" | "getresources")
        | ("Socket" | "Addrinfo", "getaddrinfo" | "gethostbyname") => Meaning::LOOK_UP,
        ("Net.SMTP", "start" | "new") => Meaning::object(PeerKind::Mail),
        ("SQLite3.Database", "new" | "open") => Meaning::object(PeerKind::Database("sqlite3")),
        ("PG", "connect") => Meaning::object(PeerKind::Database("psql")),
        ("Kernel", "ENV") => Meaning::Environment,
        ("Kernel", "ARGV") => Meaning::CommandLine,
        ("Kernel", "eval" | "instance_eval") => Meaning::Evaluate,
        ("Kernel", "send" | "__send__") => Meaning::CallByName,
        ("Kernel", "require") => Meaning::Import,
        ("Kernel", "require_relative") => Meaning::ImportBeside,
        ("Kernel", "load") => Meaning::RunFile,
        ("Kernel", "include" | "extend") => Meaning::ImportAll,
        ("Kernel", "format" | "sprintf") => Meaning::Format,
        ("Kernel", "lambda" | "proc" | "String" | "Array") | ("Proc", "new") => Meaning::Same,
        ("Kernel", "exit" | "exit!" | "abort" | "raise") => Meaning::Exit,
        ("Kernel", "puts" | "p" | "pp" | "print" | "warn") => Meaning::Inert,
        ("Shellwords", "split" | "shellsplit") => Meaning::SplitWords,
        ("Shellwords", "escape" | "shellescape") => Meaning::Quote,
        ("Shellwords", "join" | "shelljoin") => Meaning::JoinQuoted,
        ("Base64", "decode64" | "strict_decode64" | "urlsafe_decode64") => Meaning::Base64,
        ("JSON", "parse") => Meaning::ParseJson,
        _ => return None,
    })
}

fn file_utility(name: &str) -> Option<Meaning> {
    Some(match name {
        "rm_rf" | "rm_r" | "rmtree" | "remove_dir" | "remove_entry" | "remove_entry_secure" => {
            Meaning::File(DeleteTree)
        }
        "rm" | "rm_f" | "remove" | "remove_file" | "safe_unlink" => Meaning::File(Delete),
        "cp" | "copy" | "copy_file" | "install" => Meaning::Transfer(Copy),
        "cp_r" | "copy_entry" => Meaning::Transfer(CopyTree),
        "mv" | "move" => Meaning::Transfer(Move),
        "ln" | "link" | "ln_s" | "ln_sf" | "symlink" => Meaning::Transfer(Link),
        "touch" | "mkdir" | "mkdir_p" | "makedirs" | "mkpath" | "rmdir" => Meaning::File(Modify),
        "chmod" | "chmod_R" => Meaning::FileAt(Modify, 1, "list"),
        "cd" | "chdir" => Meaning::ChangeDirectory,
        "pwd" => Meaning::WorkingDirectory,
        _ => return None,
    })
}
