//! JavaScript and TypeScript, as oxc's parser reads them.

mod expressions;
mod library;
mod lowering;
mod pieces;
mod slashes;
mod statements;

pub(super) use library::meaning;
pub(super) use pieces::parse;
