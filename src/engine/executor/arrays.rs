//! Turns a schedule's addresses into pointers, and checks that they lie within the memory that was reserved.

use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::view::Array;
use crate::planning::plan::{Arena, Home, Place};
use crate::planning::schedule::Address;

#[derive(Clone, Copy)]
pub(super) struct Arrays<'a> {
    pub call: &'a Call<'a>,
    /// The start and the bytes of the workspace, and of the arena.
    memories: [(*mut u8, usize); 2],
    arena: Option<&'a Arena>,
}

impl<'a> Arrays<'a> {
    #[inline]
    pub fn new(call: &'a Call<'a>, workspace: (*mut u8, usize), arena: Option<&'a (Arena, *mut u8)>) -> Self {
        let memories = [workspace, arena.map_or((std::ptr::null_mut(), 0), |it| (it.1, it.0.bytes))];
        Arrays { call, memories, arena: arena.map(|it| &it.0) }
    }

    /// The same memory, for another call.
    pub fn of<'c>(&self, call: &'c Call<'c>) -> Arrays<'c> {
        Arrays { call, memories: self.memories, arena: None }
    }

    pub fn workspace_bytes(&self) -> usize {
        self.memories[0].1
    }

    /// Where one of an operand's buffers for messages is in the workspace, even if the schedule has it in the arena.
    #[cold]
    pub fn on_host(&self, operand: Operand, mut address: Address) -> Address {
        if let Address::Workspace { place, offset, .. } = &mut address
            && let Some(Home::All { start, in_workspace }) = self.arena.map(|arena| arena.homes[operand])
        {
            (*place, *offset) = (Place::Pageable, *offset - start + in_workspace);
        }
        address
    }

    /// The address of some bytes of the workspace, or on the device of the arena.
    #[inline]
    pub fn ours(&self, place: Place, offset: usize, bytes: usize) -> *mut u8 {
        let (start, len) = self.memories[usize::from(place == Place::Device)];
        assert!(offset.saturating_add(bytes) <= len, "{bytes} bytes at {offset} pass the {len} that are {place:?}");
        start.wrapping_add(offset)
    }

    /// The address of the `bytes` that start `skip` bytes into an array.
    #[inline]
    pub fn bytes(&self, address: Address, skip: usize, bytes: usize) -> *mut u8 {
        match address {
            Address::Workspace { place, offset, .. } => self.ours(place, offset + skip, bytes),
            Address::Caller { .. } => self.resolve(address, [0, 0]).ptr.wrapping_add(skip),
        }
    }

    /// An array of which no more than `rows` and `cols` will be used.
    #[inline]
    pub fn resolve(&self, address: Address, [rows, cols]: [usize; 2]) -> Array {
        let element = self.call.kind.bytes();
        match address {
            Address::Workspace { place, offset, ld, .. } => {
                Array { ptr: self.ours(place, offset, (cols.saturating_sub(1) * ld + rows) * element), ld }
            }
            Address::Caller { operand, array, origin, .. } => {
                self.call.views[operand].arrays[array].at(origin, element)
            }
        }
    }
}
