//! A request body, as one argument or as one for each field.

use greentic_plan::{Body, Field, Format, MediaKind, Style};
use indexmap::IndexMap;

use super::media::{self, BYTES, FORM, JSON, MULTIPART};
use super::parameters::{self, Declared};
use super::{Context, Site};
use crate::findings::Flaw;
use crate::names::ArgumentNames;
use crate::node::Node;
use crate::schema::{Argument, Extra, Schema, Shape, Types};

/// A body whose arguments have no names yet.
pub(super) struct Draft<'a> {
    body: Body,
    /// The schema of the whole, unless it is taken apart into `fields`.
    whole: Option<Schema<'a>>,
    fields: Vec<(Field, Schema<'a>)>,
    /// Whether the description says outright that the body may be left out.
    optional: bool,
    open_type: bool,
}

pub(super) fn draft<'a>(
    context: &Context<'_, 'a>,
    site: &Site<'a>,
    declared: &[Declared<'a>],
) -> Result<Option<Draft<'a>>, Flaw<'a>> {
    let in_place = |place| declared.iter().filter(move |each| each.place == place);
    let written = site.operation.get("requestBody").or(in_place("body").next().map(|body| body.node));
    // A body on these has no meaning in HTTP, and servers and proxies refuse or drop it.
    if matches!(site.method.as_str(), "GET" | "HEAD" | "TRACE") {
        if written.is_some_and(|body| body.flag("required") == Some(true)) {
            context.findings.note(format!("`{site}` requires a body, which is never sent with this method"));
        }
        return Ok(None);
    }
    let Some(written) = written else {
        return swagger_form(context, site, in_place("formdata").collect());
    };
    let node = context.files.resolve(written)?;
    let mut offered: Vec<_> = node.map("content").collect();
    if offered.is_empty() && node.get("schema").is_some() {
        offered = media::listed(context, site, "consumes").into_iter().map(|each| (each, node)).collect();
        offered.extend(offered.is_empty().then_some((JSON, node)));
    }
    // A form has names, so it cannot carry a bare list.
    let is_list = |entry: &Node<'a>| entry.get("schema").and_then(|schema| schema.text("type")) == Some("array");
    let takes_files = offered.iter().any(|(media_type, _)| MediaKind::of(media_type) == MediaKind::Multipart);
    let is_unfit = |media_type, entry| match MediaKind::of(media_type) {
        MediaKind::Form | MediaKind::Multipart if is_list(entry) => true,
        MediaKind::Form | MediaKind::Json => takes_files && is_upload(context, *entry),
        _ => false,
    };
    let best = offered.iter().min_by_key(|(media_type, entry)| (is_unfit(media_type, entry), media::rank(media_type)));
    let Some((media_type, entry)) = best else {
        return Ok(None);
    };
    let entry = context.files.resolve(*entry)?;
    let mut schema = context.schemas.read(entry.get("schema"))?;
    schema.description = node.text("description").unwrap_or(schema.description);
    let (format, sent_as) = media::format(media_type.trim(), schema.shape);
    let mut draft = Draft::new(format, sent_as, node.flag("required"));
    draft.open_type = format == Format::Binary && (offered.len() > 1 || media_type.contains('*'));
    if format == Format::Text && schema.shape.types.has(Types::OBJECT.with(Types::ARRAY)) {
        context.findings.note(format!("`{site}`: its {media_type} body is taken as text, and not built from fields"));
    }
    draft.fill(context, schema, entry);
    Ok(Some(draft))
}

/// Django REST lists one schema under every media type, though only multipart can carry its files. That loses nulls
/// and nesting, which an optional file is not worth.
fn is_upload<'a>(context: &Context<'_, 'a>, entry: Node<'a>) -> bool {
    let Ok(Schema { shape, .. }) = context.schemas.read(entry.get("schema")) else { return false };
    let (files, others): (Vec<_>, Vec<_>) =
        named_fields(context, shape).into_iter().partition(|(_, field)| is_file(context, field.shape));
    let is_flat = |field: &Schema<'a>| !field.nullable && !field.shape.types.has(Types::OBJECT.with(Types::ARRAY));
    files.iter().any(|(name, _)| context.schemas.required(shape).contains(name))
        || !files.is_empty() && others.iter().all(|(_, field)| is_flat(field))
}

fn swagger_form<'a>(
    context: &Context<'_, 'a>,
    site: &Site<'a>,
    declared: Vec<&Declared<'a>>,
) -> Result<Option<Draft<'a>>, Flaw<'a>> {
    let mut fields = Vec::new();
    for Declared { name, node, .. } in declared {
        let schema = parameters::schema_of(context, *node)?;
        let (style, explode) = parameters::collection_format(*node);
        let required = node.flag("required") == Some(true);
        fields.push((Field { style, explode, file: is_file(context, schema.shape), ..field(name, required) }, schema));
    }
    let kinds: Vec<_> = media::listed(context, site, "consumes").into_iter().map(MediaKind::of).collect();
    let multipart = fields.iter().any(|(field, _)| field.file)
        || (kinds.contains(&MediaKind::Multipart) && !kinds.contains(&MediaKind::Form));
    let (format, media_type) = if multipart { (Format::Multipart, MULTIPART) } else { (Format::Form, FORM) };
    Ok((!fields.is_empty()).then(|| Draft { fields, ..Draft::new(format, media_type.to_owned(), None) }))
}

impl<'a> Draft<'a> {
    fn new(format: Format, media_type: String, required: Option<bool>) -> Self {
        let (argument, media_type_argument, fields) = Default::default();
        let body = Body { format, media_type, required: required == Some(true), argument, media_type_argument, fields };
        Self { body, whole: None, fields: Vec::new(), optional: required == Some(false), open_type: false }
    }

    fn fill(&mut self, context: &Context<'_, 'a>, schema: Schema<'a>, entry: Node<'a>) {
        let (shape, format) = (schema.shape, self.body.format);
        if matches!(format, Format::Text | Format::Binary) {
            let fits = format == Format::Text && shape.types == Types::STRING && !shape.keywords.binary;
            let plain = if fits { schema } else { context.schemas.plain(Types::STRING, format == Format::Binary) };
            self.whole = Some(Schema { description: schema.description, ..plain });
            return;
        }
        // Among the parameters, nothing could count the body's own fields.
        let least = shape.keywords.get("minProperties").and_then(|least| least.as_u64()).unwrap_or(0);
        let counts_fields = least > context.schemas.required(shape).len() as u64;
        let is_closed = matches!(shape.extra, Extra::Nothing);
        let is_record = shape.types == Types::OBJECT
            && shape.unions.is_empty()
            && !shape.polymorphic
            && !counts_fields
            && (is_closed || (matches!(shape.extra, Extra::Unstated) && !shape.properties.is_empty()));
        if !is_record {
            self.whole = Some(schema);
        }
        if is_record || format != Format::Json {
            let encoding = |name| entry.get("encoding").and_then(|all| all.get(name));
            for (name, schema) in named_fields(context, shape) {
                let plain = field(name, is_record && context.schemas.required(shape).contains(name));
                self.fields.push((encoded(context, format, plain, schema.shape, encoding(name)), schema));
            }
        }
    }

    /// The names that arguments would like to have.
    pub(super) fn wire_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(|_| self.whole.is_none()).map(|(field, _)| field.name.as_str())
    }

    pub(super) fn finish(
        self,
        context: &Context<'_, 'a>,
        names: &mut ArgumentNames,
        into: &mut Vec<Argument<'a>>,
    ) -> Body {
        let Self { mut body, whole, fields, optional, open_type } = self;
        // Descriptions seldom bother to say that a body with required fields is itself required.
        body.required |= !optional && fields.iter().any(|(field, _)| field.required);
        if let Some(schema) = whole {
            let name = names.add("body", "request");
            body.argument = Some(name.clone());
            into.push(Argument { remark: remark(body.format), ..Argument::new(name, schema, body.required) });
        }
        let add_text = |names: &mut ArgumentNames, into: &mut Vec<_>, name: &str, types, remark| {
            let name = names.add(name, "body");
            into.push(Argument { remark, ..Argument::new(name.clone(), context.schemas.plain(types, false), false) });
            Some(name)
        };
        if open_type {
            body.media_type_argument = add_text(names, into, "content_type", Types::STRING, "The body's media type.");
        }
        for (mut field, mut schema) in fields {
            let is_list = schema.shape.types == Types::ARRAY;
            if whole.is_none() {
                let name = names.claim(&field.name, "body");
                field.argument = Some(name.clone());
                if field.file && !is_list {
                    schema = Schema { description: schema.description, ..context.schemas.plain(Types::STRING, true) };
                }
                let remark = match field.required && !body.required {
                    true => "Required if any other field of the body is given.",
                    false if field.file => "File content as base64.",
                    false => "",
                };
                into.push(Argument { remark, ..Argument::new(name, schema, field.required && body.required) });
            }
            if field.file {
                let types = if is_list { Types::ARRAY } else { Types::STRING };
                let name = format!("{}_filename", field.name);
                field.filename_argument = add_text(names, into, &name, types, "The name to upload each file under.");
            }
            body.fields.push(field);
        }
        body
    }
}

fn remark(format: Format) -> &'static str {
    match format {
        Format::Binary => "The request body as base64.",
        Format::Text => "The request body as text.",
        _ => "",
    }
}

fn field(name: &str, required: bool) -> Field {
    let (argument, filename_argument, media_type) = Default::default();
    let (name, style) = (name.to_owned(), Style::Repeated);
    Field { name, argument, required, style, explode: true, file: false, filename_argument, media_type }
}

/// The fields that a caller may write, those of a union's branches included.
fn named_fields<'a>(context: &Context<'_, 'a>, shape: &'a Shape<'a>) -> IndexMap<&'a str, Schema<'a>> {
    let branches = shape.unions.iter().flatten().map(|branch| context.schemas.of(branch).shape);
    let mut fields = IndexMap::new();
    for (name, slot) in [shape].into_iter().chain(branches).flat_map(|shape| &shape.properties) {
        fields.entry(*name).or_insert_with(|| context.schemas.of(slot));
    }
    for name in context.schemas.required(shape) {
        fields.entry(*name).or_insert_with(|| context.schemas.plain(Types::ANY, false));
    }
    fields.retain(|_, schema| !schema.read_only);
    fields
}

/// Applies a form's `encoding` entry for one field.
fn encoded<'a>(
    context: &Context<'_, 'a>,
    format: Format,
    mut field: Field,
    shape: &'a Shape<'a>,
    encoding: Option<Node<'a>>,
) -> Field {
    if format == Format::Json {
        return field;
    }
    let (style, explode) = encoding.map_or((None, None), |rule| (rule.text("style"), rule.flag("explode")));
    let stated = encoding.and_then(|rule| rule.text("contentType"));
    let stated = stated.or_else(|| shape.keywords.get("contentMediaType")?.as_str());
    let kind = stated.map(MediaKind::of);
    let is_bytes = kind.is_some_and(|kind| !matches!(kind, MediaKind::Json | MediaKind::Text))
        && matches!(shape.types, Types::ANY | Types::STRING)
        && shape.keywords.get("contentEncoding").is_none();
    field.file = format == Format::Multipart && (is_bytes || is_file(context, shape));
    // A list or a range of types leaves the choice to the file's name.
    let is_exact = |name: &&str| *name != BYTES && !name.contains(|c: char| matches!(c, ',' | '*') || c.is_control());
    field.media_type = stated.filter(is_exact).map(str::to_owned);
    if style.is_some() || explode.is_some() {
        field.style = style.and_then(parameters::named_style).unwrap_or(Style::Form);
        field.explode = explode.unwrap_or(field.style == Style::Form);
    } else if kind == Some(MediaKind::Json) && shape.types != Types::STRING {
        field.style = Style::Json;
    }
    field
}

fn is_file<'a>(context: &Context<'_, 'a>, shape: &'a Shape<'a>) -> bool {
    let is_bytes = |shape: &Shape<'_>| {
        let says = |key, word: &str| shape.keywords.get(key).is_some_and(|value| value == word);
        shape.keywords.binary || says("contentMediaType", BYTES) || says("contentEncoding", "binary")
    };
    let holds_bytes = |shape: &Shape<'a>| {
        is_bytes(shape) || shape.items.as_ref().is_some_and(|items| is_bytes(context.schemas.of(items).shape))
    };
    let mut branches = shape.unions.iter().flatten().map(|branch| context.schemas.of(branch).shape).peekable();
    holds_bytes(shape) || (branches.peek().is_some() && branches.all(holds_bytes))
}
