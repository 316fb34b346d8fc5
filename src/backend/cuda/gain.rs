//! Whether the GPUs that the ranks would share are faster than their CPUs.
//!
//! Most cards outside data centres multiply f64 at a 32nd or a 64th of their f32 rate, which a few cores
//! match. And a card that many ranks share gives each a part of its arithmetic and of its link.

use super::card::Card;
use crate::error::Result;
use crate::scalar::Kind;
use crate::transport::Transport;

/// Bytes per second over one card's link: PCIe 4 with 16 lanes.
const LINK_RATE: f64 = 25e9;

/// The least that any rank with a GPU has of it. Work is split evenly, so that rank sets the pace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    /// Operations per second in f32 and in f64.
    flops: [f64; 2],
    /// The most ranks on one card; 0 if no rank has one.
    sharers: f64,
}

impl Shares {
    /// Collective. A rank with a card passes it, and the number of ranks that use it.
    pub fn agree(transport: &mut dyn Transport, own: Option<(Card, usize)>) -> Result<Shares> {
        // A card that cannot be asked is left out here. Opening it will say what is wrong.
        let own = own.and_then(|(card, sharers)| Some((card.flops().ok()?, sharers as u64)));
        // The greatest complement belongs to the least rate.
        let mut values =
            own.map_or([0; 3], |([single, double], sharers)| [!(single / sharers), !(double / sharers), sharers]);
        transport.max(&mut values)?;
        Ok(Shares { flops: [!values[0] as f64, !values[1] as f64], sharers: values[2] as f64 })
    }

    /// The seconds that a rank's GPU needs for its part of a product of `[m, n, k]`, with its transfers.
    pub fn seconds(&self, kind: Kind, sizes: [usize; 3], ranks: usize) -> f64 {
        let [m, n, k] = sizes.map(|size| size as f64);
        // Cubic bricks, found in integers so that all ranks round alike.
        let side = (1..).take_while(|side| side * side * side <= ranks).count();
        let bytes = (m * k + k * n + m * n) * (kind.bytes() * side) as f64;
        let flops = self.flops[usize::from(matches!(kind, Kind::F64 | Kind::C64))];
        (m * n * k * kind.flops() as f64 / flops + bytes * self.sharers / LINK_RATE) / ranks as f64
    }
}
