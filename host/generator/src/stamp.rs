//! Embeds a plan in the prebuilt guest, as one more data segment past its initial memory.

use std::borrow::Cow;

use greentic_catalog::Replies;
use wasm_encoder::{Component, ConstExpr, Encode, MemoryType, Module, RawSection};
use wasmparser::{BinaryReader, MemorySectionReader};

const GUEST: &[u8] = include_bytes!("../guest.wasm");
const HINTS_SECTION: &str = "greentic.hints";
const REPLIES_SECTION: &str = "greentic.replies";
/// This is many times what the largest real APIs need, and small enough to parse at the first search.
pub(crate) const MAX_REPLIES_BYTES: usize = 4 << 20;
const PAGE_BYTES: u64 = 1 << 16;

const CUSTOM_SECTION: u8 = 0;
const CORE_MODULE_SECTION: u8 = 1;
const MEMORY_SECTION: u8 = 5;
const DATA_SECTION: u8 = 11;
const DATA_COUNT_SECTION: u8 = 12;
/// The kind of data segment that is copied into the first memory at the start.
const ACTIVE_SEGMENT: u32 = 0;

pub(crate) fn stamp(plan: &[u8], hints: &str, replies: &[u8]) -> Vec<u8> {
    try_stamp(plan, hints, replies).expect("the prebuilt guest is a valid component")
}

/// Returns the reply schemas of a generated component, or `None` for other bytes or an older release's component.
pub fn replies_in(component: &[u8]) -> Option<Replies> {
    let mut custom = sections(component).ok()?.into_iter().filter(|section| section.id == CUSTOM_SECTION);
    let text = custom.find_map(|section| {
        let mut reader = BinaryReader::new(section.data, 0);
        (reader.read_string().ok()? == REPLIES_SECTION).then(|| &section.data[reader.current_position()..])
    })?;
    (text.len() <= MAX_REPLIES_BYTES).then(|| Replies::new(text))
}

/// Bytes that are not joined yet. wasm-encoder's builders would copy the plan again at each level of nesting.
type Pieces<'a> = Vec<Cow<'a, [u8]>>;

fn encoded<'a>(value: impl Encode) -> Cow<'a, [u8]> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes.into()
}

fn section<'a>(id: u8, contents: Pieces<'a>) -> Pieces<'a> {
    let length: usize = contents.iter().map(|piece| piece.len()).sum();
    [vec![id].into(), encoded(length)].into_iter().chain(contents).collect()
}

fn try_stamp(plan: &[u8], hints: &str, replies: &[u8]) -> wasmparser::Result<Vec<u8>> {
    let mut component = vec![Cow::from(&Component::HEADER[..])];
    // The hints come first, so that a reader finds them without scanning the rest.
    component.extend(section(CUSTOM_SECTION, vec![encoded(HINTS_SECTION), hints.as_bytes().into()]));
    // Reply schemas are outside the plan, so that they take none of the guest's memory and no other host lists them.
    component.extend(section(CUSTOM_SECTION, vec![encoded(REPLIES_SECTION), replies.into()]));
    for RawSection { id, data } in sections(GUEST)? {
        let inner = if id == CORE_MODULE_SECTION { sections(data)? } else { Vec::new() };
        // The other modules are the small adapters that the component model needs, and have no memory.
        let has_memory = inner.iter().any(|section| section.id == MEMORY_SECTION);
        component.extend(section(id, if has_memory { with_plan(&inner, plan)? } else { vec![data.into()] }));
    }
    Ok(component.concat())
}

fn with_plan<'a>(sections: &[RawSection<'a>], plan: &'a [u8]) -> wasmparser::Result<Pieces<'a>> {
    let (mut module, mut plan_address) = (vec![Cow::from(&Module::HEADER[..])], 0);
    for &RawSection { id, data } in sections {
        let mut reader = BinaryReader::new(data, 0);
        let contents = match id {
            MEMORY_SECTION => {
                let mut memories = vec![encoded(reader.clone().read_var_u32()?)];
                for memory in MemorySectionReader::new(reader)? {
                    let pages = memory?.initial;
                    plan_address = pages * PAGE_BYTES;
                    let minimum = pages + (plan.len() as u64).div_ceil(PAGE_BYTES);
                    let grown =
                        MemoryType { minimum, maximum: None, memory64: false, shared: false, page_size_log2: None };
                    memories.push(encoded(grown));
                }
                memories
            }
            DATA_COUNT_SECTION => vec![encoded(reader.read_var_u32()? + 1)],
            DATA_SECTION => {
                let (count, segments) = (reader.read_var_u32()?, &data[reader.current_position()..]);
                let place = [encoded(ACTIVE_SEGMENT), encoded(ConstExpr::i32_const(plan_address as i32))].concat();
                vec![encoded(count + 1), segments.into(), place.into(), encoded(plan.len()), plan.into()]
            }
            _ => vec![data.into()],
        };
        module.extend(section(id, contents));
    }
    Ok(module)
}

/// Returns the top-level sections of a module or a component, which use the same framing.
fn sections(wasm: &[u8]) -> wasmparser::Result<Vec<RawSection<'_>>> {
    const HEADER_BYTES: usize = 8;
    let (mut reader, mut sections) = (BinaryReader::new(wasm.get(HEADER_BYTES..).unwrap_or_default(), 0), Vec::new());
    while !reader.eof() {
        let (id, length) = (reader.read_u8()?, reader.read_var_u32()?);
        sections.push(RawSection { id, data: reader.read_bytes(length as usize)? });
    }
    Ok(sections)
}

#[cfg(test)]
mod tests {
    use wasmparser::{Parser, Payload};

    /// Returns the last segment of the first module that has data, as an independent parser reads it.
    fn plan_in(component: &[u8]) -> &[u8] {
        let segments = Parser::new(0).parse_all(component).find_map(|payload| match payload.unwrap() {
            Payload::DataSection(segments) => Some(segments),
            _ => None,
        });
        segments.unwrap().into_iter().last().unwrap().unwrap().data
    }

    #[test]
    fn a_stamped_guest_is_a_valid_component_that_holds_its_plan() {
        let plan = vec![0xa5; 200_000];
        let component = super::stamp(&plan, "{}", b"{}");
        wasmparser::Validator::new().validate_all(&component).unwrap();
        assert_eq!(plan_in(&component), plan);
        assert!(super::replies_in(&component).is_some());
        for other in [super::GUEST, &component[..20], b""] {
            assert!(super::replies_in(other).is_none());
        }
    }
}
