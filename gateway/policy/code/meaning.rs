//! What the functions and constants of the languages' libraries do, as far as that matters here.

use super::host::{FileUse, Transfer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    /// TypeScript too.
    JavaScript,
    Perl,
    Ruby,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Constant(&'static str),
    CommandLine,
    /// The words after the program's name.
    CommandLineArguments,
    Environment,
    MainModule,
    /// The home folder as a field, which is not called.
    HomeField,

    /// It only shows its arguments, so a function among them is not called.
    Inert,
    /// Its result stands for its first argument.
    Same,
    /// This method of its first argument.
    Method(&'static str),
    Exit,

    /// Its first argument is a script.
    Shell,
    /// Its arguments are the words of a command, in lists or not. A single text is a script.
    Start,
    /// After that many arguments come a program, the name that it is to see, and its arguments.
    StartNamed(usize),
    /// It gives its argument to the latest command as input.
    Feed,
    /// The named program, with these arguments.
    StartProgram(&'static str),
    /// It takes the address of a repository, and a folder.
    CloneRepository,
    File(FileUse),
    /// Each argument is a file.
    Files(FileUse),
    /// It deletes a tree if its options say `recursive`.
    Remove,
    /// The file at that position among its arguments, or under that name.
    FileAt(FileUse, usize, &'static str),
    Transfer(Transfer),
    /// It takes a path and a mode such as `w`.
    Open,
    /// It takes a mode such as `>`, with or before a path or a command.
    OpenPerl,
    /// It takes a path, and may take a text to put there.
    Write {
        appends: bool,
    },
    /// It takes a text, and then an open file.
    Print,
    Network(Network),
    /// It unpacks an archive into the folder at that position, or under that name.
    Unpack(usize, &'static str),

    Home,
    ExpandUser,
    ExpandVariables,
    Variable,
    WorkingDirectory,
    ChangeDirectory,
    Temporary,
    /// An absolute part starts afresh.
    JoinPath,
    /// An absolute part is a further part.
    AppendPath,
    ResolvePath,
    /// Ruby's, which takes the folder second and knows `~`.
    ExpandPath,
    /// As `JoinPath`, for an object with methods.
    MakePath,
    Parent,
    BaseName,
    Url,
    /// It takes the base first.
    JoinUrl,
    FileOfUrl,
    ListNames,
    ListPaths,
    Glob,
    Walk,
    /// It tells a file's type, or whether it exists.
    FileTest,
    Which,

    SplitWords,
    Quote,
    JoinQuoted,
    Format,
    Dedent,
    Characters,
    Base64,
    Hex,
    /// Its second argument names the encoding of its first.
    Decode,
    ParseJson,
    Stringify,
    Dictionary,
    Zip,

    Import,
    /// As `Import`, but `a.b` gives `a`.
    ImportRoot,
    ImportAll,
    /// The module is looked for beside the current file.
    ImportBeside,
    AddModuleFolder,
    RunFile,
    /// It takes a name, and then the file of a module.
    LoadFile,
    RunTests,
    Evaluate,
    Attribute,
    /// The method of the base class that its first argument names.
    Inherited,
    /// This method of its first argument if that has it, and otherwise that argument.
    Protocol(&'static str),
    /// Its result is the current module.
    Globals,
    /// It calls the function that its first argument names.
    CallByName,
    /// It calls the first function among its arguments with those that follow.
    Call,
    /// It calls its first argument with each item of its second.
    Map,
    Partial,

    /// Of a parser of the command line, or of one for a subcommand.
    DeclareArgument {
        is_nested: bool,
    },
    DeclareSubcommand,
    ParseArguments,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// With its method of HTTP, which is empty where the arguments may name one.
    Request(&'static str),
    /// It takes a URL, and a file for the answer.
    Download,
    /// It makes an object, which may be a request with that method.
    Object(PeerKind, &'static str),
    /// It makes a client, and its arguments are no part of any request.
    Opener,
    /// It opens a connection that can carry anything.
    Socket,
    /// Its last argument is the address.
    Datagram,
    LookUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerKind {
    /// It makes requests, and may have a base for their addresses.
    Client,
    /// The same, to one host.
    Connection,
    /// A request that something else sends.
    Prepared,
    /// A request that is under way, and can still be written to.
    Started,
    Mail,
    /// With the name of its client on the command line.
    Database(&'static str),
    Repository,
}

impl Meaning {
    pub const SOCKET: Self = Self::Network(Network::Socket);
    pub const LOOK_UP: Self = Self::Network(Network::LookUp);
    pub const DOWNLOAD: Self = Self::Network(Network::Download);

    pub fn request(method: &'static str) -> Self {
        Self::Network(Network::Request(method))
    }

    pub fn object(kind: PeerKind) -> Self {
        Self::Network(Network::Object(kind, ""))
    }
}
