//! Conditions and expressions: Greentic's one comparison where the text is one, and CEL otherwise.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use greentic_catalog::{Failure, FailureKind};
use greentic_expression::{EvaluationError, Expression};
use serde_json::{Number, Value};

use crate::data::Data;
use crate::reader::{Reader, Setting, Spot};
use crate::reference::{Reference, Root, split_path};
use crate::state::{Scope, invalid};

pub(crate) struct Condition {
    pub(crate) source: String,
    form: Form,
}

enum Form {
    Comparison { path: Reference, operator: &'static str, literal: String, is_quoted: bool },
    Formula(Formula),
}

/// A CEL expression, with its inputs bound to the flow's references.
pub(crate) struct Formula {
    source: String,
    expression: Arc<Expression>,
    references: Vec<Reference>,
}

/// Those that start with another come first.
const OPERATORS: [&str; 7] = ["==", "!=", ">=", "<=", ">", "<", "contains "];

impl Condition {
    pub(crate) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        let source = reader.scalar(at)?.trim().to_owned();
        let form = match split_comparison(reader, &source) {
            Some((steps, operator, literal, is_quoted)) => {
                let path = reader.reference(at, steps, Setting::Condition, true)?;
                Form::Comparison { path, operator, literal: literal.to_owned(), is_quoted }
            }
            None => Form::Formula(Formula::read(reader, at, Setting::Condition)?),
        };
        Some(Self { source, form })
    }

    pub(crate) fn has_word(&self, word: &str) -> bool {
        self.source.split(|c: char| !c.is_alphanumeric() && c != '_').any(|each| each == word)
    }

    /// Whether new input can change the outcome.
    pub(crate) fn reads_input(&self) -> bool {
        self.roots().any(|root| matches!(root, Some(Root::Input | Root::Response)))
    }

    pub(crate) fn reads_only_response(&self) -> bool {
        self.reads_input() && self.roots().all(|root| root == Some(Root::Response))
    }

    fn roots(&self) -> impl Iterator<Item = Option<Root>> {
        let references = match &self.form {
            Form::Comparison { path, .. } => std::slice::from_ref(path),
            Form::Formula(formula) => &formula.references,
        };
        references.iter().map(|reference| reference.root.map(|(root, _)| root))
    }

    pub(crate) fn holds(&self, scope: Scope<'_>) -> Result<bool, Failure> {
        let output = scope.frame.prev.output();
        match &self.form {
            Form::Comparison { path, operator, literal, is_quoted } => match path.find(scope, Some(&output)) {
                Some(found) => compare(&found, operator, literal, *is_quoted),
                None => Ok(*operator == "!="),
            },
            Form::Formula(formula) => match formula.evaluate(scope, Some(&output))? {
                Value::Bool(holds) => Ok(holds),
                other => Err(invalid(format!("`{}` gives {}, not true or false", self.source, Data::of(other).kind()))),
            },
        }
    }
}

/// The path, the operator, the literal and whether it is quoted, if `source` is `path OP literal`.
fn split_comparison<'s>(reader: &Reader<'_>, source: &'s str) -> Option<(Vec<String>, &'static str, &'s str, bool)> {
    let (path, rest) = source.split_at(source.find(|c: char| c.is_whitespace() || "=!<>".contains(c))?);
    let steps = split_path(path).filter(|steps| {
        // `a[i]` and `1 < n` are CEL.
        let is_plain = |index: &str| index.starts_with(|c: char| c.is_ascii_digit() || "\"'".contains(c));
        path.split('[').skip(1).all(is_plain) && steps[0].starts_with(|c: char| c.is_alphabetic() || c == '_')
    })?;
    let (operator, literal) = OPERATORS
        .into_iter()
        .find_map(|operator| Some((operator, rest.trim_start().strip_prefix(operator)?.trim())))?;
    if let Some(quoted) = literal.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        let is_text_order = operator.starts_with(['<', '>']) && quoted.parse::<Number>().is_err();
        return (!quoted.contains(['"', '\\']) && !is_text_order).then_some((steps, operator, quoted, true));
    }
    let is_word = |word: &str| {
        word.chars().any(char::is_alphanumeric) && word.chars().all(|c| c.is_alphanumeric() || "_-./:@".contains(c))
    };
    let is_path = split_path(literal).is_some_and(|steps| steps.len() > 1 && reader.root(&steps).is_some());
    let is_literal = match operator.starts_with(['<', '>']) {
        true => literal.parse::<Number>().is_ok(),
        false => literal.split(' ').all(is_word) && !is_path && literal != "null",
    };
    is_literal.then_some((steps, operator, literal, false))
}

fn compare(found: &Data, operator: &str, literal: &str, is_quoted: bool) -> Result<bool, Failure> {
    let order = || compare_numbers(found.json()?, &Value::Number(literal.parse().ok()?));
    Ok(match operator {
        "==" | "!=" => {
            let is_same_number = !is_quoted && found.as_str().is_none() && order() == Some(Ordering::Equal);
            (is_same_number || found.text()?.eq_ignore_ascii_case(literal)) == (operator == "==")
        }
        ">" => order().is_some_and(Ordering::is_gt),
        ">=" => order().is_some_and(Ordering::is_ge),
        "<" => order().is_some_and(Ordering::is_lt),
        "<=" => order().is_some_and(Ordering::is_le),
        _ => found.text()?.to_lowercase().contains(&literal.to_lowercase()),
    })
}

/// Of numbers, or text that spells them. Integers are compared exactly, since ids pass 53 bits.
pub(crate) fn compare_numbers(left: &Value, right: &Value) -> Option<Ordering> {
    let number = |value: &Value| value.as_number().cloned().or_else(|| value.as_str()?.trim().parse().ok());
    let (left, right): (Number, Number) = (number(left)?, number(right)?);
    match left.as_i128().zip(right.as_i128()) {
        Some((left, right)) => Some(left.cmp(&right)),
        None => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

impl Formula {
    pub(crate) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>, setting: Setting) -> Option<Self> {
        let source = reader.scalar(at)?.trim().to_owned();
        let expression = compile(reader, at, &source)?;
        let inputs = expression.inputs().iter();
        let references: Vec<_> =
            inputs.map(|input| reader.reference(at, input.path.clone(), setting, !input.is_test)).collect();
        Some(Self { source, references: references.into_iter().collect::<Option<_>>()?, expression })
    }

    pub(crate) fn evaluate(&self, scope: Scope<'_>, at_hand: Option<&Data>) -> Result<Value, Failure> {
        let found: Vec<_> = self.references.iter().map(|reference| reference.find(scope, at_hand)).collect();
        let values = found.iter().zip(self.expression.inputs()).map(|(data, input)| match data {
            Some(_) if input.is_test => Ok(Some(Cow::Owned(Value::Null))),
            _ => data.as_ref().map(Data::value).transpose(),
        });
        let values = values.collect::<Result<Vec<_>, _>>()?;
        self.expression.evaluate(values.iter().map(Option::as_deref)).map_err(|error| match error {
            EvaluationError::Missing(position) => {
                let reference = &self.references[position];
                let failure = reference.missing(scope, at_hand, "the value at hand");
                match failure.hint.as_ref().is_some_and(|hint| hint.starts_with("did you mean")) {
                    true => failure,
                    false => failure.hint("if it may be absent, test for it first with `has(...)`"),
                }
            }
            EvaluationError::OverBudget(why) => {
                Failure::new(FailureKind::Limit, format!("`{}` is stopped: {why}", self.source))
            }
            EvaluationError::Other(why) => invalid(format!("`{}` cannot be worked out: {why}", self.source)),
        })
    }
}

pub(crate) fn compile(reader: &mut Reader<'_>, at: &Spot<'_>, source: &str) -> Option<Arc<Expression>> {
    if let Some(known) = reader.expressions.get(source) {
        return Some(known.clone());
    }
    let expression = Arc::new(Expression::compile(source).map_or_else(
        |fault| {
            let usual = match source.contains("{{") {
                true => "an expression names paths without braces, as in `in.count > 1`",
                false => "write CEL, as in `in.count > 1 && lookup.payload.kind == 'city'`",
            };
            let (cause, fix) = (&fault.message, fault.fix.as_deref().unwrap_or(usual));
            reader.fail("invalid-expression", at, format!("not a valid expression: {cause}"), fix)
        },
        Some,
    )?);
    reader.expressions.insert(source.to_owned(), expression.clone());
    Some(expression)
}
