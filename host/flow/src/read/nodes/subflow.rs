//! `flow.call`.

use super::limits::read_timeout;
use crate::model::{Mapping, Subflow};
use crate::read::reader::{Reader, Spot};

impl Subflow {
    pub(in crate::read) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>, node: &Spot<'a>) -> Option<Self> {
        reader.keys(at, &["flow_id", "flow", "input"])?;
        let input = at.get("input").map_or(Some(Mapping::empty()), |spot| Mapping::read(reader, &spot));
        let id = reader.required(at, &["flow_id", "flow"])?;
        let (written, timeout) = (reader.text(&id)?.to_owned(), read_timeout(reader, node));
        Some(Self { id: Mapping::read(reader, &id)?, written, pointer: id.pointer, input: input?, timeout })
    }
}
