//! What commands have to do with other machines: the `traffic` entries of `policies/baseline`.
//!
//! They are kept apart from the `programs` entries, so that nothing here changes what a pattern matches.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::policy::traffic::Purpose;

/// One way to use a program. Of the entries that fit a command, the longest say what it does, and all give it options.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Use {
    /// The program and its subcommands, each with its alternatives, as in `gh issue|pr view`.
    pub command: Words,
    pub operands: Option<Operands>,
    /// Unless an option changes it. It is a read if none is given.
    pub purpose: Option<Purpose>,
    /// It reaches what the user's own settings choose.
    pub service: bool,
    /// It shows or saves what others may have written.
    pub content: bool,
    /// It saves each address under its last name, unless an option names the file.
    pub saves: bool,
    /// It runs the code of the folder that it is started in.
    pub runs_folder: bool,
    /// It takes `user/name` for a repository on GitHub.
    pub shorthand: bool,
    /// The files that tell it where to get code from.
    pub manifests: Words,
    /// The files that it takes options from without being told to.
    pub option_files: Words,
    pub options: Meanings,
}

/// What a command's operands are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operands {
    Addresses,
    /// The first is an address.
    Address,
    /// Only those that hold a URL count.
    Links,
    /// An address, and then HTTPie's headers and fields.
    Request,
    /// A host that gets the command's input.
    Connection,
    /// Such as `TCP:host:port`.
    Sockets,
    /// A host, and a command to run there.
    Login,
    /// Sources and then a target, each of which may be `host:path`.
    Transfer,
    /// The same with `s3://bucket/path` or `remote:path`.
    Buckets,
    /// One of those, which gets its input.
    Bucket,
    /// Names to look up, and `@server`.
    Names,
    /// A name to look up, and then a server.
    NameAndServer,
    Recipients,
    /// A database's name, URL or settings.
    Database,
    /// They do not tell where its data goes.
    Unknown,

    /// A git remote, by its name or its URL.
    Remote,
    /// The same, and what to get from it.
    Fetch,
    /// Commits whose files it puts into the working tree.
    Revisions,
    /// A repository, and the folder for its copy.
    Clone,
    /// The name of a remote, and its URL.
    RemoteUrl,
    /// The old name of a remote, and its new one.
    RemoteNames,
    /// A key of git's settings, and its value.
    GitSetting,

    /// Things in a forge's repository, which a URL among them may name.
    ForgeItems,
    /// The same, and `owner/name` names one too.
    ForgeRepository,
    ForgeClone,
    ForgeFork,
    NewRepository,
    /// The repository that later commands use.
    ForgeDefault,
    /// A path of a forge's API.
    ForgeApi,

    Packages,
    /// The first is a package, and the others are its arguments.
    Package,
    /// Go's modules, whose names start with their hosts.
    Modules,
    /// The first is a container's image.
    Image,
    /// The last is a package, and any before it is a name for that.
    NamedPackage,
    /// Files that list packages.
    Requirements,
    /// The first is a file, a folder or a URL whose code it runs.
    Script,
    /// Files that it applies to the code, or else its input.
    Patches,
    /// Files that it compiles.
    Sources,

    /// Sources and then a target.
    Copies,
    /// The first is an archive to unpack.
    Archive,
    Tar,
    /// Files that lose their last ending.
    Compressed,
    /// Files that get its input.
    Outputs,
}

/// What an option or a variable means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Meaning {
    /// It takes no value, and does not matter. Those up to `Text` take none either.
    Switch,
    /// With it the command reaches nothing.
    Inert,
    /// With it the command sends nothing.
    Probes,
    Sends,
    Publishes,
    /// The body goes into the address.
    Query,
    /// Each address is saved under its last name.
    Saves,

    /// Its value does not matter.
    Text,
    Address,
    /// A host to use in place of the usual one.
    Server,
    /// A host that sees all that the command sends.
    Proxy,
    /// `host:port:other`, which leads a host's traffic to another.
    Reroute,
    /// It opens a way into this machine.
    Tunnel,
    Body,
    Method,
    /// `Name: value`.
    Header,
    /// The value of a header that most requests have.
    HeaderValue,
    /// A value that the server gets beside the address.
    Extra,
    Recipient,
    /// A file of addresses.
    AddressFile,
    /// A file of options.
    OptionFile,
    /// `key=value`.
    Setting,
    /// The file that gets the answer.
    Output,
    /// Where it works, or puts its files.
    Folder,
    Repository,
    Account,
    Visibility,
    /// A registry to use in place of the usual one.
    Index,
    Package,
    /// A file or a URL that lists packages.
    Requirements,
    Image,
    /// The name of the image that it builds.
    Tag,
    /// A file or a URL whose code it runs.
    Code,
}

/// The lists of names that the readers of traffic use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum List {
    UsualHeaders,
    UsualInHeaders,
    PasteSites,
    PublicResolvers,
    Registries,
    PublicImageRegistries,
    ReviewMutations,
    AccessPaths,
    SourceKeys,
    DescriptiveKeys,
    ArchiveEndings,
    Installers,
    SharedFolders,
    GoHosts,
    NetworkWords,
}

/// A list that is written with spaces between its items. It takes a fraction of an array's memory.
#[derive(Debug, Default, Deserialize)]
pub struct Words(Box<str>);

#[derive(Debug, Default, Deserialize)]
pub struct Meanings(pub(super) BTreeMap<Meaning, Words>);

impl Use {
    /// How many operands name its subcommand, if it fits. Each comes with whether it may be an option's value instead.
    pub(super) fn depth_in<'a>(&self, operands: impl Iterator<Item = (&'a str, bool)>) -> Option<usize> {
        let mut operands = operands.enumerate();
        self.command.iter().skip(1).try_fold(0, |_, choices| {
            let is = |own: &str, text: &str| {
                own.strip_suffix('*').map_or(own == text, |start| text.starts_with(start))
            };
            let fits = |text: &str| choices.split('|').any(|own| is(own, text));
            let (at, (text, _)) = operands.find(|(_, (text, may_be_value))| fits(text) || !may_be_value)?;
            fits(text).then_some(at + 1)
        })
    }
}

impl Operands {
    /// Whether its reader knows what a [`Meaning::Server`] is for. To the others that is where all goes.
    pub fn reads_server(self) -> bool {
        matches!(self, Self::Connection | Self::Names | Self::NameAndServer)
            || (Self::ForgeItems..=Self::ForgeApi).contains(&self)
    }
}

impl Meaning {
    pub(super) fn takes_value(self) -> bool {
        self >= Self::Text
    }
}

impl Words {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }

    /// In any letter case.
    pub fn has(&self, word: &str) -> bool {
        self.iter().any(|own| own.eq_ignore_ascii_case(word))
    }
}

impl Meanings {
    /// Also as a part of a name.
    pub(super) fn mentions(&self, text: &str) -> bool {
        self.0.values().any(|names| names.0.contains(text))
    }

    pub(super) fn find(&self, fits: impl Fn(&str) -> bool) -> Option<Meaning> {
        self.0.iter().find(|(_, names)| names.iter().any(&fits)).map(|(meaning, _)| *meaning)
    }
}
