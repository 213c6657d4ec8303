//! The paths of C2SP hash tiles, and the tiles that a tree gains as it grows.

use std::fmt;
use std::ops::Range;

use custody_evidence::note::parse_decimal;

use crate::Result;
use crate::storage::{TILE_WIDTH, pack, tier_len};
use crate::tree::Snapshot;

/// Eight tiers hold any tree whose size is a 64-bit number.
const TIERS: u32 = 8;

/// The first `width` hashes of the `index`th tile of a tier. It displays as its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub(crate) tier: u32,
    index: u64,
    width: u64,
}

impl Tile {
    /// Reads a path such as `tile/0/x001/234.p/5`. Each tile has one spelling.
    pub fn parse(path: &str) -> Option<Self> {
        let (tier, rest) = path.strip_prefix("tile/")?.split_once('/')?;
        let (index, width) = rest.split_once(".p/").unwrap_or((rest, "256"));
        let tile = Self {
            tier: tier.parse().ok().filter(|tier| *tier < TIERS)?,
            index: index
                .replace(['x', '/'], "")
                .parse()
                .ok()
                .filter(|n| *n < u64::MAX / TILE_WIDTH)?,
            width: parse_decimal(width).filter(|width| (1..=TILE_WIDTH).contains(width))?,
        };
        (tile.to_string() == path).then_some(tile)
    }

    /// The tiles of a tree of `new` leaves that one of `old` leaves does not have.
    pub fn gained(old: u64, new: u64) -> impl Iterator<Item = Self> {
        (0..TIERS).flat_map(move |tier| {
            let (old, new) = (tier_len(old, tier), tier_len(new, tier));
            let indices = if old < new { old / TILE_WIDTH..new.div_ceil(TILE_WIDTH) } else { 0..0 };
            indices.map(move |index| Self {
                tier,
                index,
                width: TILE_WIDTH.min(new - index * TILE_WIDTH),
            })
        })
    }

    /// Its hashes' positions in the tier.
    pub fn range(self) -> Range<u64> {
        self.index * TILE_WIDTH..self.index * TILE_WIDTH + self.width
    }

    pub(crate) async fn read(self, tree: &Snapshot) -> Result<Vec<u8>> {
        Ok(pack(tree.hashes(self.tier, self.range().start, self.width).await?))
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tile/{}/", self.tier)?;
        for group in (1..=self.index.checked_ilog(1000).unwrap_or(0)).rev() {
            write!(f, "x{:03}/", self.index / 1000_u64.pow(group) % 1000)?;
        }
        write!(f, "{:03}", self.index % 1000)?;
        if self.width < TILE_WIDTH { write!(f, ".p/{}", self.width) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tile_has_one_path() {
        let tile = Tile { tier: 1, index: 1_234_067, width: 8 };
        assert_eq!(Tile::parse("tile/1/x001/x234/067.p/8"), Some(tile));
        for path in [
            "1/1234067",
            "0/x000/001",
            "0/000.p/256",
            "0/000.p/0",
            "00/000",
            "9/000",
            "entries/000",
        ] {
            assert_eq!(Tile::parse(&format!("tile/{path}")), None, "{path}");
        }
    }

    #[test]
    fn growth_adds_the_tiles_that_changed() {
        let gained =
            |old, new| Tile::gained(old, new).map(|tile| tile.to_string()).collect::<Vec<_>>();
        assert_eq!(
            gained(250, 520),
            ["tile/0/000", "tile/0/001", "tile/0/002.p/8", "tile/1/000.p/2"]
        );
        assert_eq!(gained(520, 521), ["tile/0/002.p/9"]);
        assert!(gained(521, 521).is_empty());
    }
}
