//! Turns a schedule's transfers into messages. Both ends cut a transfer alike, by its length alone.

use super::Run;
use crate::backend::Memory;
use crate::error::Result;
use crate::index::Span;
use crate::pack::Numbering;
use crate::schedule::{Blend, Message, Piece, Place};
use crate::stats::Phase;
use crate::view::Location;

/// MPI libraries send this many bytes without a handshake. A few such messages arrive sooner than one longer one.
const EAGER: usize = 4000;
/// A product of one step has nothing to hide its transfers behind. They go in up to this many
/// messages of at least this size, so that one travels while the next is packed.
const CHUNKS: usize = 6;
const SMALLEST_CHUNK: usize = 32 << 10;

/// A piece on offer whose columns, from the local column `first` on, are packed as messages need them.
#[derive(Clone, Copy)]
pub(super) struct Unpacked {
    piece: Piece,
    from: Place,
    offset: usize,
    first: usize,
    packed: usize,
}

impl Run<'_> {
    /// # Safety
    /// As for [`Run::step`].
    pub(super) unsafe fn offer(&mut self, piece: Piece, from: Place, offset: usize) -> Result<()> {
        let (array, memory) = self.resolve(from);
        (self.offered, self.unpacked) = (self.on.workspace.wrapping_add(offset), None);
        match (piece.map(|indices| self.tables.run_start(indices)), memory) {
            ([Some(row), Some(col)], Memory::Caller(Location::Host))
                if piece[0].len == array.ld || piece[1].len == 1 =>
            {
                self.offered = array.at([row, col], self.call.kind.bytes()).ptr;
            }
            ([_, Some(first)], _) => self.unpacked = Some(Unpacked { piece, from, offset, first, packed: 0 }),
            _ => {
                let to = (Place::Work { offset, ld: piece[0].len }, Numbering::Packed);
                // SAFETY: the caller's promise.
                return unsafe {
                    self.copy(
                        piece.map(|indices| self.tables.spans(indices)),
                        (from, Numbering::Local),
                        to,
                        Blend::Replace,
                    )
                };
            }
        }
        Ok(())
    }

    /// Makes sure that the first `bytes` of the piece on offer are packed.
    unsafe fn pack_offered(&mut self, bytes: usize) {
        let Some(Unpacked { piece, from, offset, first, packed }) = self.unpacked.filter(|_| self.outcome.is_ok())
        else {
            return;
        };
        let column = piece[0].len * self.call.kind.bytes();
        let needed = bytes.div_ceil(column);
        if needed > packed {
            let to = (Place::Work { offset: offset + packed * column, ld: piece[0].len }, Numbering::Packed);
            let spans = [self.tables.spans(piece[0]), &[Span::run(0, first + packed, needed - packed)]];
            // SAFETY: these columns are part of the piece, and no message has them yet.
            self.outcome = unsafe { self.copy(spans, (from, Numbering::Local), to, Blend::Replace) };
            self.unpacked = Some(Unpacked { piece, from, offset, first, packed: needed });
        }
    }

    fn cut(&self, message: Message) -> impl Iterator<Item = Message> + use<> {
        let size = match message.bytes {
            bytes if bytes <= 3 * EAGER => EAGER,
            bytes if self.single_step => bytes.div_ceil((bytes / SMALLEST_CHUNK).clamp(1, CHUNKS)),
            bytes => bytes,
        };
        let size = size.min(self.on.message_limit);
        (0..message.bytes).step_by(size).map(move |done| Message {
            offset: message.offset + done,
            bytes: size.min(message.bytes - done),
            ..message
        })
    }

    /// Sends from the piece on offer, or else from the workspace.
    ///
    /// # Safety
    /// As for [`Run::step`].
    pub(super) unsafe fn send(&mut self, message: Message, offered: bool) {
        self.on.meter.posted(message.group);
        for mut part in self.cut(message) {
            if offered {
                // SAFETY: the caller's promise.
                unsafe { self.pack_offered(part.offset + part.bytes) };
            }
            let mut data = if offered { self.offered } else { self.on.workspace }.wrapping_add(part.offset);
            if self.outcome.is_err() {
                (data, part.bytes) = (self.on.workspace, 0);
            }
            self.on.meter.enter(Some(Phase::Waiting));
            self.on.meter.stats.bytes_sent += part.bytes as u64;
            self.on.meter.stats.messages_sent += 1;
            // SAFETY: the caller's promise.
            unsafe { self.on.transport.send(part, data) };
        }
    }

    /// # Safety
    /// As for [`Run::step`].
    pub(super) unsafe fn receive(&mut self, message: Message) {
        self.on.meter.enter(Some(Phase::Waiting));
        self.on.meter.posted(message.group);
        self.on.meter.stats.bytes_received += message.bytes as u64;
        for part in self.cut(message) {
            // SAFETY: the caller's promise.
            unsafe { self.on.transport.receive(part, self.on.workspace.wrapping_add(part.offset)) };
        }
    }
}
