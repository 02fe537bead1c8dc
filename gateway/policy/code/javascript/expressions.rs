//! JavaScript's expressions and patterns as nodes.

use oxc_ast::ast::{
    Argument, ArrayExpressionElement, ArrowFunctionBody, AssignmentExpression, AssignmentOperator,
    AssignmentTarget, AssignmentTargetMaybeDefault, AssignmentTargetProperty, BinaryExpression,
    BinaryOperator, BindingPattern, CallExpression, ChainElement, Expression, FormalParameters,
    LogicalOperator, MemberExpression, ObjectPropertyKind, PropertyKey, PropertyKind, SimpleAssignmentTarget,
    TemplateLiteral, UnaryOperator,
};
use oxc_span::GetSpan;

use super::lowering::Lowering;
use crate::policy::code::meaning::Meaning;
use crate::policy::code::tree::{Binding, Jump, Node, Operator, THIS};

impl Lowering<'_> {
    pub fn expression(&mut self, expression: &Expression<'_>) -> Node {
        self.nested(|own| own.expression_here(expression.get_inner_expression()))
    }

    pub fn optional(&mut self, expression: Option<&Expression<'_>>) -> Node {
        expression.map_or(Node::Nothing, |expression| self.expression(expression))
    }

    fn expression_here(&mut self, expression: &Expression<'_>) -> Node {
        match expression {
            Expression::BooleanLiteral(truth) => Node::Truth(truth.value),
            Expression::NullLiteral(_) => Node::Nothing,
            Expression::NumericLiteral(number) => {
                number.value.to_string().parse().map_or(Node::Unknown, Node::Number)
            }
            Expression::StringLiteral(text) => Node::text(&text.value),
            Expression::TemplateLiteral(template) => self.template(template, |node, _| node),
            Expression::Identifier(name) if name.name == "undefined" => Node::Nothing,
            Expression::Identifier(name) => Node::name(&name.name),
            Expression::ThisExpression(_) => Node::name(THIS),
            Expression::ImportMeta(_) => Node::name("import.meta"),
            Expression::ArrayExpression(array) => {
                let item = |element: &ArrayExpressionElement<'_>| match element {
                    ArrayExpressionElement::SpreadElement(inner) => self.expression(&inner.argument).spread(),
                    other => self.optional(other.as_expression()),
                };
                Node::List(array.elements.iter().map(item).collect())
            }
            Expression::ObjectExpression(object) => {
                let field = |property: &ObjectPropertyKind<'_>| match property {
                    ObjectPropertyKind::ObjectProperty(own) if own.kind == PropertyKind::Get => {
                        (self.key(&own.key), self.expression(&own.value).into_getter())
                    }
                    ObjectPropertyKind::ObjectProperty(own) => {
                        (self.key(&own.key), self.expression(&own.value))
                    }
                    ObjectPropertyKind::SpreadProperty(inner) => {
                        (Node::Unknown, self.expression(&inner.argument).spread())
                    }
                };
                Node::Map(object.properties.iter().map(field).collect())
            }
            Expression::ArrowFunctionExpression(arrow) => {
                let body = match &arrow.body {
                    ArrowFunctionBody::FunctionBody(body) => self.body(&body.statements),
                    other => self.optional(other.as_expression()),
                };
                Node::function(self.parameters(&arrow.params), body)
            }
            Expression::FunctionExpression(function) => self.function(function),
            Expression::ClassExpression(class) => self.class(class),
            Expression::CallExpression(call) => self.call(call),
            Expression::NewExpression(new) => {
                self.expression(&new.callee).call(self.arguments(&new.arguments), self.line(new.span.start))
            }
            Expression::ImportExpression(import) => {
                let name = self.expression(&import.source);
                self.import(name, import.span)
            }
            // The tags that run commands quote what is put in, and `String.raw` does not.
            Expression::TaggedTemplateExpression(tagged) => {
                let is_raw = tagged.tag.is_specific_member_access("String", "raw");
                let quote = |node, line| {
                    if is_raw { node } else { Node::Builtin(Meaning::JoinQuoted).call(vec![node], line) }
                };
                self.expression(&tagged.tag)
                    .call(vec![self.template(&tagged.quasi, quote)], self.line(tagged.span.start))
            }
            Expression::ChainExpression(chain) => match &chain.expression {
                ChainElement::CallExpression(call) => self.call(call),
                ChainElement::TSNonNullExpression(inner) => self.expression(&inner.expression),
                other => other.as_member_expression().map_or(Node::Unknown, |member| self.member(member)),
            },
            Expression::AwaitExpression(inner) => self.expression(&inner.argument),
            Expression::YieldExpression(inner) => {
                Node::jump(Jump::Yield, self.optional(inner.argument.as_ref()))
            }
            Expression::AssignmentExpression(assignment) => self.assignment(assignment),
            Expression::UpdateExpression(update) => {
                self.simple_target(&update.argument).assign(Node::Unknown, Binding::Existing)
            }
            Expression::UnaryExpression(unary) => match (unary.operator, self.expression(&unary.argument)) {
                (UnaryOperator::LogicalNot, inner) => inner.negated(),
                (UnaryOperator::UnaryNegation, Node::Number(number)) => Node::Number(number.saturating_neg()),
                (_, inner) => Node::unknown_after(vec![inner]),
            },
            Expression::BinaryExpression(last) => self.binary_chain(last),
            Expression::LogicalExpression(both) => {
                let operator =
                    if both.operator == LogicalOperator::And { Operator::And } else { Operator::Or };
                self.expression(&both.left).with(operator, self.expression(&both.right))
            }
            Expression::ConditionalExpression(choice) => Node::either(
                self.expression(&choice.test),
                self.expression(&choice.consequent),
                self.expression(&choice.alternate),
            ),
            Expression::SequenceExpression(all) => {
                Node::Block(all.expressions.iter().map(|each| self.expression(each)).collect())
            }
            other => other.as_member_expression().map_or(Node::Unknown, |member| self.member(member)),
        }
    }

    fn template(&mut self, template: &TemplateLiteral<'_>, wrap: impl Fn(Node, usize) -> Node) -> Node {
        let mut parts = Vec::new();
        for (position, quasi) in template.quasis.iter().enumerate() {
            parts.push(Node::text(quasi.value.cooked.as_ref().unwrap_or(&quasi.value.raw)));
            let inner = template.expressions.get(position);
            parts.extend(inner.map(|inner| wrap(self.expression(inner), self.line(template.span.start))));
        }
        Node::Join(parts)
    }

    fn call(&mut self, call: &CallExpression<'_>) -> Node {
        let inherited = |name| (Node::Builtin(Meaning::Inherited), vec![Node::text(name)]);
        let (callee, mut arguments) = match &call.callee {
            Expression::Super(_) => inherited("constructor"),
            Expression::StaticMemberExpression(member) if member.object.is_super() => {
                inherited(&member.property.name)
            }
            other => (self.expression(other), Vec::new()),
        };
        arguments.extend(self.arguments(&call.arguments));
        callee.call(arguments, self.line(call.callee.span().end))
    }

    fn arguments(&mut self, arguments: &[Argument<'_>]) -> Vec<Node> {
        let each = |argument: &Argument<'_>| match argument {
            Argument::SpreadElement(inner) => self.expression(&inner.argument).spread(),
            other => self.optional(other.as_expression()),
        };
        arguments.iter().map(each).collect()
    }

    fn member(&mut self, member: &MemberExpression<'_>) -> Node {
        let object = self.expression(member.object());
        match member {
            MemberExpression::StaticMemberExpression(plain) => object.field(&plain.property.name),
            MemberExpression::PrivateFieldExpression(_) => object.member(Node::Unknown),
            MemberExpression::ComputedMemberExpression(computed) => {
                object.member(self.expression(&computed.expression))
            }
        }
    }

    pub fn key(&mut self, key: &PropertyKey<'_>) -> Node {
        match key {
            PropertyKey::StaticIdentifier(name) => Node::text(&name.name),

            other => self.optional(other.as_expression()),
        }
    }

    /// `a + b + c` leans left, and is no nesting.
    fn binary_chain(&mut self, last: &BinaryExpression<'_>) -> Node {
        let mut links = vec![last];
        while let Expression::BinaryExpression(left) = &links[links.len() - 1].left {
            links.push(left);
        }
        let first = self.expression(&links[links.len() - 1].left);
        links
            .iter()
            .rev()
            .fold(first, |left, link| left.with(operator_of(link.operator), self.expression(&link.right)))
    }

    fn assignment(&mut self, assignment: &AssignmentExpression<'_>) -> Node {
        let (target, value) = (self.target(&assignment.left), self.expression(&assignment.right));
        let operator = match assignment.operator {
            AssignmentOperator::Assign => return target.assign(value, Binding::Existing),
            AssignmentOperator::Addition => Operator::Add,
            AssignmentOperator::LogicalOr | AssignmentOperator::LogicalNullish => Operator::Or,
            AssignmentOperator::LogicalAnd => Operator::And,
            _ => Operator::Other,
        };
        Node::Update(Box::new([target, value]), operator)
    }

    pub fn target(&mut self, target: &AssignmentTarget<'_>) -> Node {
        self.nested(|own| match target {
            AssignmentTarget::ArrayAssignmentTarget(array) => Node::List(
                array
                    .elements
                    .iter()
                    .map(|each| each.as_ref().map_or(Node::Unknown, |each| own.inner_target(each)))
                    .collect(),
            ),
            AssignmentTarget::ObjectAssignmentTarget(object) => {
                let field = |property: &AssignmentTargetProperty<'_>| match property {
                    AssignmentTargetProperty::AssignmentTargetPropertyIdentifier(short) => {
                        (Node::text(&short.binding.name), Node::name(&short.binding.name))
                    }
                    AssignmentTargetProperty::AssignmentTargetPropertyProperty(long) => {
                        (own.key(&long.name), own.inner_target(&long.binding))
                    }
                };
                Node::Map(object.properties.iter().map(field).collect())
            }
            other => {
                other.as_simple_assignment_target().map_or(Node::Unknown, |simple| own.simple_target(simple))
            }
        })
    }

    fn inner_target(&mut self, target: &AssignmentTargetMaybeDefault<'_>) -> Node {
        match target {
            AssignmentTargetMaybeDefault::AssignmentTargetWithDefault(both) => {
                self.target(&both.binding).or_default(Some(self.expression(&both.init)))
            }
            other => other.as_assignment_target().map_or(Node::Unknown, |plain| self.target(plain)),
        }
    }

    fn simple_target(&mut self, target: &SimpleAssignmentTarget<'_>) -> Node {
        match target {
            SimpleAssignmentTarget::AssignmentTargetIdentifier(name) => Node::name(&name.name),
            other => other.as_member_expression().map_or(Node::Unknown, |member| self.member(member)),
        }
    }

    pub fn pattern(&mut self, pattern: &BindingPattern<'_>) -> Node {
        self.nested(|own| match pattern {
            BindingPattern::BindingIdentifier(name) => Node::name(&name.name),
            BindingPattern::AssignmentPattern(both) => {
                own.pattern(&both.left).or_default(Some(own.expression(&both.right)))
            }
            BindingPattern::ArrayPattern(array) => {
                let each = array
                    .elements
                    .iter()
                    .map(|each| each.as_ref().map_or(Node::Unknown, |each| own.pattern(each)));
                let mut targets: Vec<_> = each.collect();
                targets.extend(array.rest.iter().map(|rest| own.pattern(&rest.argument).spread()));
                Node::List(targets)
            }
            BindingPattern::ObjectPattern(object) => {
                let mut targets: Vec<_> = object
                    .properties
                    .iter()
                    .map(|each| (own.key(&each.key), own.pattern(&each.value)))
                    .collect();
                targets.extend(
                    object.rest.iter().map(|rest| (Node::Unknown, own.pattern(&rest.argument).spread())),
                );
                Node::Map(targets)
            }
        })
    }

    pub fn parameters(&mut self, all: &FormalParameters<'_>) -> Vec<Node> {
        let mut parameters = Vec::new();
        for each in &all.items {
            parameters.push(
                self.pattern(&each.pattern)
                    .or_default(each.initializer.as_ref().map(|value| self.expression(value))),
            );
        }
        parameters.extend(all.rest.iter().map(|rest| self.pattern(&rest.rest.argument).spread()));
        parameters
    }
}

fn operator_of(operator: BinaryOperator) -> Operator {
    match operator {
        BinaryOperator::Addition => Operator::Add,
        BinaryOperator::Equality | BinaryOperator::StrictEquality => Operator::Equal,
        BinaryOperator::Inequality | BinaryOperator::StrictInequality => Operator::NotEqual,
        BinaryOperator::LessThan => Operator::Less,
        BinaryOperator::LessEqualThan => Operator::NotGreater,
        BinaryOperator::GreaterThan => Operator::Greater,
        BinaryOperator::GreaterEqualThan => Operator::NotLess,
        _ => Operator::Other,
    }
}
