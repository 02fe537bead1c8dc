//! The files and the input that a command's redirects give it.

use super::content::Content;
use super::syntax::{Redirect, RedirectTarget};
use super::writes::Output;
use super::{Interpreter, Limited, STRING_BYTES, Stream, size_of_words};
use crate::policy::path::Extent;
use crate::policy::programs::Access;

impl Interpreter<'_> {
    /// Records the files of a redirect, and returns it as text.
    pub(super) fn redirect(
        &mut self,
        redirect: &Redirect,
        input: &mut Stream,
        output: &mut Option<Output>,
    ) -> Limited<String> {
        let Redirect { descriptor, operator, target } = redirect;
        let template = match target {
            RedirectTarget::Word(word) => self.template(word)?,
            RedirectTarget::Heredoc(body) => self.template(body.get().map_or(&[], Vec::as_slice))?,
        };
        let access = match *operator {
            "<<" | "<<<" => None,
            "<" | "<&" => Some(Access::Read),
            "<>" => Some(Access::ReadWrite),
            ">>" | "&>>" => Some(Access::Write),
            _ => Some(Access::Replace),
        };
        let is_duplicate = operator.ends_with('&');
        let targets =
            if access.is_some() { self.values_with_globs(&template)? } else { self.values(&template)? };
        for target in &targets {
            // Bash expands the name of a file after `>&` twice.
            if *operator == ">&" {
                self.note_expanded(target)?
            } else {
                self.note_text(target)?
            }
            let is_descriptor =
                is_duplicate && target.chars().all(|letter| letter.is_ascii_digit() || letter == '-');
            if let Some(access) = access.filter(|_| !is_descriptor) {
                self.file(target, access, Extent::Untouched, access == Access::Read)?;
                let socket = ["/dev/tcp/", "/dev/udp/"].iter().find_map(|start| target.strip_prefix(start));
                let only_reads = access == Access::Read && descriptor.is_empty();
                socket.into_iter().try_for_each(|address| self.open_socket(address, only_reads))?;
            }
        }
        // For the input, and for the text that is returned.
        self.keep(STRING_BYTES + descriptor.len() + 2 * size_of_words(&targets))?;
        if operator.starts_with('<') && matches!(descriptor.as_str(), "" | "0") {
            *input = match (access, targets.as_slice()) {
                (None, _) => Stream::Text(targets.join("\n").into()),
                (_, [target]) if !is_duplicate && (target == "/dev/null" || !target.starts_with("/dev/")) => {
                    Stream::File(target.as_str().into())
                }
                _ => Stream::Unknown,
            };
            self.stdin = match &*input {
                Stream::Text(text) => {
                    self.keep(2 * text.len())?;
                    Some(
                        [Content::text(&[&**text, if *operator == "<<<" { "\n" } else { "" }].concat())]
                            .into(),
                    )
                }
                Stream::File(name) => Some([self.file_content(name)?].into()),
                _ => None,
            };
        }
        if matches!((descriptor.as_str(), *operator), ("" | "1", ">" | ">|" | ">>" | "&>" | "&>>")) {
            let paths =
                targets.iter().map(|target| self.paths_of(target)).collect::<Limited<Vec<_>>>()?.concat();
            *output = Some(Output { paths, appends: operator.ends_with(">>") });
        }
        let descriptor = match (descriptor.as_str(), *operator) {
            ("1", ">&") | ("0", "<&") => "",
            (descriptor, _) => descriptor,
        };
        Ok(format!("{descriptor}{operator}{}{}", if is_duplicate { "" } else { " " }, self.quoted(&targets)?))
    }
}
