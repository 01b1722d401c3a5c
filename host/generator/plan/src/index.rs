//! The plan as bytes. In order, with numbers as little-endian `u32`:
//! the whole length, the slot count, the listings' offset, a hash table of the operations' offsets,
//! then the `About`, the operations and the listings, each in postcard's encoding. Each operation has its length before it.
//!
//! There is no version, because a plan is only ever read by the release that wrote it, or by its own guest.

use alloc::vec;
use alloc::vec::Vec;

use postcard::ser_flavors::Size;
use serde::{Deserialize, Serialize};

use crate::{About, Listing, Operation};

const WORD: usize = size_of::<u32>();
const SLOT_COUNT: usize = 1;
const LISTINGS: usize = 2;
const FIRST_SLOT: usize = 3;

#[derive(Clone, Copy)]
pub struct Plan<'a>(pub &'a [u8]);

impl<'a> Plan<'a> {
    pub fn encode(about: &About, operations: &[&Operation], listings: &[&Listing]) -> Vec<u8> {
        // Half the slots stay empty, so that a search ends soon.
        let slots = 2 * operations.len() + 1;
        let mut bytes = vec![0; (FIRST_SLOT + slots) * WORD];
        set_word(&mut bytes, SLOT_COUNT, slots);
        append(&mut bytes, about);
        for operation in operations {
            let free = probe(&operation.name, slots).find(|slot| Plan(&bytes).word(*slot) == 0);
            bytes.extend([0; WORD]);
            let offset = append(&mut bytes, operation);
            let length = (bytes.len() - offset) as u32;
            bytes[offset - WORD..offset].copy_from_slice(&length.to_le_bytes());
            set_word(&mut bytes, free.expect("there are more slots than operations"), offset);
        }
        // The listings are most of a plan, and a buffer that grew to fit them would be copied several times.
        bytes.reserve(postcard::serialize_with_flavor(listings, Size::default()).unwrap_or_default());
        let offset = append(&mut bytes, listings);
        set_word(&mut bytes, LISTINGS, offset);
        let length = bytes.len();
        set_word(&mut bytes, 0, length);
        bytes
    }

    pub fn about(self) -> About {
        self.read((FIRST_SLOT + self.word(SLOT_COUNT)) * WORD).unwrap_or_default()
    }

    pub fn listings<Text: Deserialize<'a>>(self) -> Vec<Listing<Text>> {
        self.read(self.word(LISTINGS)).unwrap_or_default()
    }

    /// Reads this operation and no other, however many there are.
    pub fn operation(self, name: &str) -> Option<Operation> {
        self.read(self.offset_of(name)?)
    }

    /// For [`Operation::decode`].
    pub fn encoded_operation(self, name: &str) -> Option<&'a [u8]> {
        let start = self.offset_of(name)?;
        let length = u32::from_le_bytes(*self.0[..start].last_chunk()?);
        self.0.get(start..start + length as usize)
    }

    fn offset_of(self, name: &str) -> Option<usize> {
        let offsets = probe(name, self.word(SLOT_COUNT)).map(|slot| self.word(slot));
        offsets.take_while(|offset| *offset != 0).find(|offset| self.read(*offset) == Some(name))
    }

    fn word(self, position: usize) -> usize {
        u32::from_le_bytes(self.0.as_chunks().0[position]) as usize
    }

    fn read<T: Deserialize<'a>>(self, offset: usize) -> Option<T> {
        postcard::from_bytes(&self.0[offset..]).ok()
    }
}

impl Operation {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

fn probe(name: &str, slots: usize) -> impl Iterator<Item = usize> + use<> {
    let start = fnv(0, name.as_bytes()) as usize % slots;
    (0..slots).map(move |step| FIRST_SLOT + (start + step) % slots)
}

/// FNV-1a, which gives the same number in the host and in the guest.
pub(crate) fn fnv(seed: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(seed ^ 0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

fn set_word(bytes: &mut [u8], position: usize, value: usize) {
    bytes.as_chunks_mut().0[position] = u32::try_from(value).expect("the generator caps a plan's size").to_le_bytes();
}

fn append(bytes: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> usize {
    let offset = bytes.len();
    *bytes = postcard::to_extend(value, core::mem::take(bytes)).expect("a plan serialises");
    offset
}

#[cfg(test)]
mod tests {
    use alloc::format;

    use super::*;

    #[test]
    fn each_of_many_operations_is_found_by_name() {
        let operation = |n| Operation { name: format!("tool_{n}"), path: format!("/{n}"), ..Operation::default() };
        let operations: Vec<_> = (0..1000).map(operation).collect();
        let bytes = Plan::encode(&About::default(), &operations.iter().collect::<Vec<_>>(), &[]);
        for wanted in &operations {
            assert_eq!(Plan(&bytes).operation(&wanted.name).unwrap().path, wanted.path);
            let encoded = Plan(&bytes).encoded_operation(&wanted.name).unwrap();
            assert_eq!(Operation::decode(encoded).unwrap().path, wanted.path);
        }
        assert!(Plan(&bytes).operation("tool_1000").is_none());
    }
}
