//! Expressions, other than calls.

use std::rc::Rc;

use oxc_ast::ast::{
    ArrayExpression, ArrayExpressionElement, AssignmentTarget, BinaryExpression, BinaryOperator,
    ChainElement, Expression, LogicalExpression, LogicalOperator, MemberExpression, ObjectExpression,
    ObjectPropertyKind, PropertyKey, PropertyKind, RegExpFlags, SimpleAssignmentTarget, TemplateLiteral,
    UnaryExpression, UnaryOperator,
};
use oxc_span::GetSpan;

use super::value::Value;
use super::{Read, Reader, STEP};

/// These lead to the `Function` constructor, or to the prototypes that known values rest on.
const FORBIDDEN_MEMBERS: [&str; 4] = ["constructor", "prototype", "caller", "callee"];
/// With one of these, an object is something else when it is awaited or sent.
const FORBIDDEN_FIELDS: [&str; 3] = ["__proto__", "toJSON", "then"];
const INHERITED: [&str; 6] =
    ["toString", "toLocaleString", "valueOf", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable"];
/// Of a longer text with unknown parts, nothing is kept. An address or a command is shorter.
const MAX_MARKED_BYTES: usize = 2048;
const UNSUPPORTED: &str = "the program has `this`, a class, a generator, an import or the like";

impl<'a> Reader<'a> {
    pub(super) fn expression(&mut self, expression: &'a Expression<'a>) -> Read<Value<'a>> {
        let inner = expression.get_inner_expression();
        self.scan(expression.span().size().saturating_sub(inner.span().size()) as usize)?;
        self.nested(|reader| reader.evaluate_one(inner))
    }

    fn evaluate_one(&mut self, expression: &'a Expression<'a>) -> Read<Value<'a>> {
        match expression {
            Expression::BooleanLiteral(literal) => Ok(Value::Truth(literal.value)),
            Expression::NullLiteral(_) => Ok(Value::Null),
            Expression::NumericLiteral(literal) => Ok(Value::Number(literal.value)),
            Expression::StringLiteral(literal) if !literal.lone_surrogates => self.text(&literal.value),
            Expression::StringLiteral(_) | Expression::BigIntLiteral(_) => Ok(Value::Unknown),
            Expression::RegExpLiteral(literal) => {
                self.spend(4 * literal.span.size() as usize)?;
                let (text, flags) = (&literal.regex.pattern.text, literal.regex.flags);
                let is_plain = !text.contains(|letter| r"\^$.|?*+()[]{}".contains(letter))
                    && (flags - RegExpFlags::G).is_empty();
                Ok(if is_plain {
                    Value::PlainExpression(text.as_str().into(), !flags.is_empty())
                } else {
                    Value::Unknown
                })
            }
            Expression::TemplateLiteral(template) => self.template(template, false),
            Expression::Identifier(name) => {
                // Each scope around it is searched.
                self.scan(self.nesting * (8 + name.name.len() / 2))?;
                Ok(self.look_up(&name.name).unwrap_or_else(|| self.global(&name.name)))
            }
            Expression::ArrayExpression(array) => self.array(array),
            Expression::ObjectExpression(object) => self.object_literal(object),
            Expression::ArrowFunctionExpression(arrow) => Ok(self.arrow(arrow)),
            Expression::FunctionExpression(function) => self.function_expression(function),
            Expression::CallExpression(call) => self.call(call),
            Expression::NewExpression(new) => {
                self.expression(&new.callee).and_then(|callee| self.constructs(&callee))?;
                let (arguments, _) = self.arguments(&new.arguments)?;
                self.escape_all(&arguments)
            }
            Expression::TaggedTemplateExpression(tagged) => self.tagged(tagged),
            Expression::ChainExpression(chain) => {
                match (&chain.expression, chain.expression.as_member_expression()) {
                    (ChainElement::CallExpression(call), _) => self.call(call),
                    (ChainElement::TSNonNullExpression(inner), _) => self.expression(&inner.expression),
                    (_, member) => member.map_or(Ok(Value::Unknown), |member| self.member_expression(member)),
                }
            }
            Expression::AwaitExpression(awaited) => {
                self.expression(&awaited.argument).and_then(|value| self.awaited(&value))
            }
            Expression::AssignmentExpression(assignment) => {
                self.scan(self.nesting * assignment.left.span().size() as usize)?;
                self.assign_to(&assignment.left)?;
                self.expression(&assignment.right).and_then(|value| self.escape(&value))
            }
            Expression::UpdateExpression(update) => {
                self.scan(self.nesting * update.span.size() as usize)?;
                self.assign_simply(&update.argument).map(|()| Value::SomeNumber)
            }
            Expression::UnaryExpression(unary) => self.unary(unary),
            Expression::BinaryExpression(binary) => self.binary_chain(binary),
            Expression::LogicalExpression(logical) => self.logical(logical),
            Expression::ConditionalExpression(choice) => {
                let test = self.expression(&choice.test)?.truth();
                let values = [self.expression(&choice.alternate)?, self.expression(&choice.consequent)?];
                test.map_or_else(|| self.either(&values), |holds| Ok(values[usize::from(holds)].clone()))
            }
            Expression::SequenceExpression(all) => {
                all.expressions.iter().try_fold(Value::Undefined, |_, each| self.expression(each))
            }
            other => match other.as_member_expression() {
                Some(member) => self.member_expression(member),
                None => Ok(self.unreadable(UNSUPPORTED)),
            },
        }
    }

    pub(super) fn template(&mut self, template: &'a TemplateLiteral<'a>, is_raw: bool) -> Read<Value<'a>> {
        let mut sum = Value::Text("".into());
        for (position, quasi) in template.quasis.iter().enumerate() {
            let piece = match (&quasi.value.cooked, is_raw) {
                (_, true) => self.text(&quasi.value.raw.replace("\r\n", "\n").replace('\r', "\n"))?,
                (Some(cooked), _) if !quasi.lone_surrogates => self.text(cooked)?,
                _ => Value::Unknown,
            };
            sum = self.binary(BinaryOperator::Addition, &sum, &piece)?;
            if let Some(inner) = template.expressions.get(position) {
                let piece = self.expression(inner)?;
                sum = self.binary(BinaryOperator::Addition, &sum, &piece)?;
            }
        }
        Ok(sum)
    }

    fn array(&mut self, array: &'a ArrayExpression<'a>) -> Read<Value<'a>> {
        let (mut items, mut is_exact) = (Vec::new(), true);
        for element in &array.elements {
            match (element, element.as_expression()) {
                (ArrayExpressionElement::SpreadElement(spread), _) => {
                    is_exact &= self.spread(&spread.argument, &mut items)?
                }
                (_, Some(expression)) => items.push(self.expression(expression)?),
                // Some methods skip a hole.
                (_, None) => {
                    items.push(Value::Undefined);
                    is_exact = false;
                }
            }
        }
        self.list(array.span, items, is_exact)
    }

    /// Returns whether the items are exactly those that are spread.
    pub(super) fn spread(
        &mut self,
        expression: &'a Expression<'a>,
        items: &mut Vec<Value<'a>>,
    ) -> Read<bool> {
        let (more, is_exact) = self.expression(expression).and_then(|list| self.items(&list))?;
        items.extend(more);
        Ok(is_exact)
    }

    /// What iterating over the value may give, and whether it gives exactly that.
    pub(super) fn items(&mut self, value: &Value<'a>) -> Read<(Vec<Value<'a>>, bool)> {
        let mut items = Vec::new();
        for each in value.alternatives() {
            match each {
                Value::List(list) => {
                    self.spend(list.items.len() * STEP)?;
                    items.extend_from_slice(&list.items);
                }
                _ => items.push(self.escape(each)?),
            }
        }
        Ok((items, matches!(value, Value::List(list) if list.is_exact)))
    }

    fn object_literal(&mut self, object: &'a ObjectExpression<'a>) -> Read<Value<'a>> {
        let (mut fields, mut is_known) = (Vec::<(Rc<str>, Value<'a>)>::new(), true);
        for property in &object.properties {
            let added = match property {
                ObjectPropertyKind::ObjectProperty(property) => {
                    let (key, value) =
                        (self.key(&property.key)?.to_text(), self.expression(&property.value)?);
                    let is_method =
                        value.alternatives().iter().any(|each| matches!(each, Value::Function(_)));
                    is_known &= key.is_some() && !is_method && property.kind == PropertyKind::Init;
                    is_known &= key.as_deref().is_none_or(|key| !FORBIDDEN_FIELDS.contains(&key));
                    vec![(key.unwrap_or_default(), value)]
                }
                ObjectPropertyKind::SpreadProperty(spread) => match self.expression(&spread.argument)? {
                    Value::Object(other) => other.items.clone(),
                    Value::Undefined | Value::Null | Value::Truth(_) => Vec::new(),
                    other => {
                        is_known = false;
                        vec![(Rc::default(), other)]
                    }
                },
            };
            for (key, value) in added {
                self.spend(STEP)?;
                self.scan(fields.len() * (1 + key.len() / 32))?;
                match fields.iter_mut().find(|(own, _)| *own == key && is_known) {
                    Some(earlier) => earlier.1 = value,
                    None => fields.push((key, value)),
                }
            }
        }
        let value = self.object(object.span, fields)?;
        if is_known { Ok(value) } else { self.escape(&value) }
    }

    pub(super) fn key(&mut self, key: &'a PropertyKey<'a>) -> Read<Value<'a>> {
        match (key, key.as_expression()) {
            (PropertyKey::StaticIdentifier(name), _) => self.text(&name.name),
            (_, Some(expression)) => self.expression(expression),
            (_, None) => Ok(self.unreadable(UNSUPPORTED)),
        }
    }

    /// The object and the key.
    pub(super) fn member_parts(&mut self, member: &'a MemberExpression<'a>) -> Read<(Value<'a>, Value<'a>)> {
        let object = self.expression(member.object())?;
        Ok((object, self.member_key(member)?))
    }

    pub(super) fn member_key(&mut self, member: &'a MemberExpression<'a>) -> Read<Value<'a>> {
        match member {
            MemberExpression::StaticMemberExpression(plain) => self.text(&plain.property.name),
            MemberExpression::ComputedMemberExpression(computed) => self.expression(&computed.expression),
            MemberExpression::PrivateFieldExpression(_) => Ok(self.unreadable(UNSUPPORTED)),
        }
    }

    fn member_expression(&mut self, member: &'a MemberExpression<'a>) -> Read<Value<'a>> {
        let (object, key) = self.member_parts(member)?;
        self.member(&object, &key)
    }

    pub(super) fn member(&mut self, object: &Value<'a>, key: &Value<'a>) -> Read<Value<'a>> {
        self.for_each(object, |reader, object| {
            reader.for_each(key, |reader, key| reader.one_member(object, key))
        })
    }

    fn one_member(&mut self, object: &Value<'a>, key: &Value<'a>) -> Read<Value<'a>> {
        let name = key.to_text();
        let compared = if let Value::Object(object) = object { object.items.len() } else { 0 };
        self.scan(name.as_ref().map_or(0, |name| name.len() + compared * (1 + name.len() / 32)))?;
        let position =
            name.as_deref().and_then(|name| name.parse::<usize>().ok().filter(|at| at.to_string() == name));
        Ok(match (object, name.as_deref()) {
            (_, Some(name)) if FORBIDDEN_MEMBERS.contains(&name) || name.starts_with("__") => {
                self.unreadable("the program reaches for a constructor or a prototype")
            }
            (Value::List(list), _) if list.is_exact && position.is_some() => {
                position.and_then(|at| list.items.get(at)).cloned().unwrap_or(Value::Undefined)
            }
            (Value::List(list), _) if position.is_some() || matches!(key, Value::SomeNumber) => {
                self.either(&[list.items.as_slice(), &[Value::Undefined]].concat())?
            }
            (Value::List(list), Some("length")) if list.is_exact => Value::Number(list.items.len() as f64),
            (Value::List(_) | Value::Text(_), Some("length")) => Value::SomeNumber,
            (Value::Object(object), Some(name)) => {
                match object.items.iter().find(|(own, _)| **own == *name) {
                    Some((_, value)) => value.clone(),
                    None if INHERITED.contains(&name) => Value::Unknown,
                    None => Value::Undefined,
                }
            }
            (Value::Global(holder), Some(name)) => self.global_member(holder, name),
            (Value::Undefined | Value::Null, _) => Value::Undefined,
            (Value::Function(_) | Value::Object(_), None) if matches!(key, Value::SomeNumber) => {
                self.escape(object)?
            }
            (Value::Function(_), Some(_)) => self.escape(object)?,
            (_, None) if !matches!(key, Value::SomeNumber) => Value::Suspect,
            _ => object.vague(),
        })
    }

    pub(super) fn assign_to(&mut self, target: &'a AssignmentTarget<'a>) -> Read {
        match target.as_simple_assignment_target() {
            Some(simple) => self.assign_simply(simple),
            None => {
                self.unreadable("the program assigns to a pattern");
                Ok(())
            }
        }
    }

    fn assign_simply(&mut self, target: &'a SimpleAssignmentTarget<'a>) -> Read {
        match (target, target.as_member_expression()) {
            (SimpleAssignmentTarget::AssignmentTargetIdentifier(name), _) => self.note_assignment(&name.name),
            (_, Some(member)) => self.change(member)?,
            (_, None) => drop(self.unreadable(UNSUPPORTED)),
        }
        Ok(())
    }

    fn change(&mut self, member: &'a MemberExpression<'a>) -> Read {
        let (object, key) = self.member_parts(member)?;
        self.member(&object, &key)?;
        self.escape(&object).map(drop)
    }

    fn unary(&mut self, unary: &'a UnaryExpression<'a>) -> Read<Value<'a>> {
        self.scan_source(unary.span)?;
        let argument = unary.argument.get_inner_expression();
        match (unary.operator, argument.get_member_expr()) {
            (UnaryOperator::Delete, Some(member)) => return self.change(member).map(|()| Value::Unknown),
            (UnaryOperator::Typeof, _) if self.tool_path(argument)?.is_some() => return Ok(Value::Unknown),
            _ => {}
        }
        let value = self.expression(argument)?;
        Ok(match (unary.operator, &value) {
            (UnaryOperator::Void, _) => Value::Undefined,
            (UnaryOperator::LogicalNot, _) => {
                value.truth().map_or(Value::Unknown, |holds| Value::Truth(!holds))
            }
            (UnaryOperator::UnaryNegation, Value::Number(number)) => Value::Number(-number),
            (UnaryOperator::Typeof | UnaryOperator::Delete, _) => Value::Unknown,
            _ => Value::SomeNumber,
        })
    }

    /// `a + b + c` leans left, and is no nesting.
    fn binary_chain(&mut self, last: &'a BinaryExpression<'a>) -> Read<Value<'a>> {
        let left_of = |link: &&'a BinaryExpression<'a>| {
            if let Expression::BinaryExpression(left) = &link.left { Some(&**left) } else { None }
        };
        let links: Vec<_> = std::iter::successors(Some(last), left_of).collect();
        let first = self.expression(&links[links.len() - 1].left)?;
        links.iter().rev().try_fold(first, |left, link| {
            let right = self.expression(&link.right)?;
            self.binary(link.operator, &left, &right)
        })
    }

    pub(super) fn binary(
        &mut self,
        operator: BinaryOperator,
        left: &Value<'a>,
        right: &Value<'a>,
    ) -> Read<Value<'a>> {
        use BinaryOperator::{
            Addition, GreaterEqualThan, GreaterThan, LessEqualThan, LessThan, Multiplication, Subtraction,
        };
        use Value::{Number, SomeNumber, SomeText, Text, Truth, Unknown};
        self.only_shown(left).and_then(|()| self.only_shown(right))?;
        let work_out = |reader: &mut Self, left: &Value<'a>, right: &Value<'a>| {
            Ok(match (operator, left, right) {
                (Addition, Text(_) | SomeText(_), _) | (Addition, _, Text(_) | SomeText(_)) => {
                    match left.to_text().zip(right.to_text()) {
                        Some((left, right)) => reader.text(&[left, right].concat())?,
                        None => {
                            let parts = [left.to_marked_text(), right.to_marked_text()];
                            let length = parts[0].len() + parts[1].len();
                            if length > MAX_MARKED_BYTES {
                                return Ok(Unknown);
                            }
                            reader.spend(length)?;
                            SomeText(parts.concat().into())
                        }
                    }
                }
                (Addition, Number(left), Number(right)) => Number(left + right),
                (Subtraction, Number(left), Number(right)) => Number(left - right),
                (Multiplication, Number(left), Number(right)) => Number(left * right),
                (LessThan, Number(left), Number(right)) | (GreaterThan, Number(right), Number(left)) => {
                    Truth(left < right)
                }
                (LessEqualThan, Number(left), Number(right))
                | (GreaterEqualThan, Number(right), Number(left)) => Truth(left <= right),
                (Addition, Number(_) | SomeNumber, Number(_) | SomeNumber) => SomeNumber,
                _ if operator != Addition && operator.is_arithmetic() => SomeNumber,
                _ => Unknown,
            })
        };
        self.for_each(left, |reader, left| {
            reader.for_each(right, |reader, right| work_out(reader, left, right))
        })
    }

    fn logical(&mut self, logical: &'a LogicalExpression<'a>) -> Read<Value<'a>> {
        let (left, right) = (self.expression(&logical.left)?, self.expression(&logical.right)?);
        self.for_each(&left, |reader, left| {
            let takes_right = match logical.operator {
                LogicalOperator::And => left.truth(),
                LogicalOperator::Or => left.truth().map(|holds| !holds),
                LogicalOperator::Coalesce => {
                    left.truth().map(|_| matches!(left, Value::Undefined | Value::Null))
                }
            };
            let both = [left.clone(), right.clone()];
            takes_right.map_or_else(
                || reader.either(&both),
                |takes_right| Ok(both[usize::from(takes_right)].clone()),
            )
        })
    }

    pub(super) fn awaited(&mut self, value: &Value<'a>) -> Read<Value<'a>> {
        self.for_each(value, |_, each| {
            Ok(if let Value::Promise(inner) = each { Value::clone(inner) } else { each.clone() })
        })
    }
}
