//! A long text as a tree of pieces, so that texts with much in common are stored once. No I/O.
//!
//! Where a branch ends depends on its pieces alone. So a change anywhere makes only a few new branches.

use bytes::Bytes;

use crate::policy::hashing::sha256;

const USUAL_BRANCHING: u8 = 8;
const MAX_BRANCHING: usize = 64;

/// The first byte tells a branch from a leaf. The rest is a digest.
pub type PieceId = [u8; 17];

#[derive(Clone, Debug)]
pub struct Tree {
    pub id: PieceId,
    /// A leaf's text, or the ids of a branch's children.
    pub data: Bytes,
    pub children: Vec<Tree>,
}

impl Tree {
    pub fn new(leaves: impl IntoIterator<Item = Bytes>) -> Self {
        let mut level: Vec<_> = leaves.into_iter().map(|data| Self::piece(false, data, Vec::new())).collect();
        while level.len() > 1 {
            let (mut above, mut children) = (Vec::new(), Vec::new());
            for child in level {
                let is_last = child.id[1] % USUAL_BRANCHING == 0 && !children.is_empty();
                children.push(child);
                if is_last || children.len() == MAX_BRANCHING {
                    above.push(Self::branch(std::mem::take(&mut children)));
                }
            }
            above.extend((!children.is_empty()).then(|| Self::branch(children)));
            level = above;
        }
        level.pop().unwrap_or_else(|| Self::branch(Vec::new()))
    }

    /// The ids that a piece holds, if it is a branch.
    pub fn children_of(id: PieceId, data: &[u8]) -> Option<&[PieceId]> {
        (id[0] == 1).then_some(data.as_chunks().0)
    }

    fn branch(children: Vec<Self>) -> Self {
        Self::piece(true, children.iter().flat_map(|child| child.id).collect(), children)
    }

    fn piece(is_branch: bool, data: Bytes, children: Vec<Self>) -> Self {
        let mut id: PieceId = [u8::from(is_branch); _];
        id[1..].copy_from_slice(&sha256(&data)[..16]);
        Self { id, data, children }
    }
}
