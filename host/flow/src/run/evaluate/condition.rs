//! Evaluates conditions and CEL expressions.

use std::borrow::Cow;
use std::cmp::Ordering;

use greentic_catalog::{Failure, FailureKind};
use greentic_document::Decimal;
use greentic_expression::EvaluationError;
use serde_json::{Number, Value};

use super::Scope;
use crate::model::{Condition, Data, Form, Formula, invalid};

impl Condition {
    pub(in crate::run) fn holds(&self, scope: Scope<'_>) -> Result<bool, Failure> {
        let output = scope.frame.prev.output();
        match &self.form {
            Form::Comparison { path, operator, literal, is_quoted } => match path.find(scope, Some(&output)) {
                Some(found) => compare(scope.effort.read(&found)?, operator, literal, *is_quoted),
                None => Ok(*operator == "!="),
            },
            Form::Formula(formula) => match formula.evaluate(scope, Some(&output))? {
                Value::Bool(holds) => Ok(holds),
                other => Err(invalid(format!("`{}` gives {}, not true or false", self.source, Data::of(other).kind()))),
            },
        }
    }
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

/// Compares two numbers, or strings that parse as numbers. The comparison is exact, however many digits they have.
pub(in crate::run) fn compare_numbers(left: &Value, right: &Value) -> Option<Ordering> {
    let number = |value: &Value| value.as_number().cloned().or_else(|| value.as_str()?.trim().parse().ok());
    let (left, right): (Number, Number) = (number(left)?, number(right)?);
    Some(Decimal::of(&left).cmp(&Decimal::of(&right)))
}

impl Formula {
    pub(in crate::run) fn evaluate(&self, scope: Scope<'_>, at_hand: Option<&Data>) -> Result<Value, Failure> {
        let found: Vec<_> = self.references.iter().map(|reference| reference.find(scope, at_hand)).collect();
        let values = found.iter().zip(self.expression.inputs()).map(|(data, input)| match data {
            Some(_) if input.is_test => Ok(Some(Cow::Owned(Value::Null))),
            // JSON is read where it lies, while a map or list that the flow built has to be put together first.
            Some(data) if data.json().is_none() => scope.effort.read(data)?.value().map(Some),
            _ => data.as_ref().map(Data::value).transpose(),
        });
        let values = values.collect::<Result<Vec<_>, _>>()?;
        scope.effort.evaluate(&self.expression, values.iter().map(Option::as_deref))?.map_err(|error| match error {
            EvaluationError::Missing(position) => {
                let advice = Some("if it may be absent, test for it first with `has(...)`");
                self.references[position].missing(scope, at_hand, "the value at hand", advice)
            }
            EvaluationError::OverBudget(why) => {
                Failure::new(FailureKind::Limit, format!("`{}` is stopped: {why}", self.source))
            }
            EvaluationError::Other(why) => invalid(format!("`{}` cannot be worked out: {why}", self.source)),
        })
    }
}
