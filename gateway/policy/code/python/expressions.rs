//! Python's expressions as nodes.

use ruff_python_ast::{
    self as ast, BoolOp, CmpOp, Comprehension, Expr, FStringPart, InterpolatedStringElement, UnaryOp,
};
use ruff_text_size::Ranged;

use crate::policy::code::meaning::Meaning;
use crate::policy::code::tree::{Binding, Call, Depth, Function, Jump, LineEnds, Node, Operator};

pub struct Lowering<'a> {
    pub lines: LineEnds,
    pub depth: &'a Depth,
}

impl Lowering<'_> {
    pub fn nested(&mut self, lower: impl FnOnce(&mut Self) -> Node) -> Node {
        let depth = self.depth;
        depth.nested(|| lower(self)).unwrap_or_default()
    }

    pub fn line(&self, node: &impl Ranged) -> usize {
        self.lines.line_at(node.start().to_usize())
    }

    pub fn expression(&mut self, expression: &Expr) -> Node {
        self.nested(|own| own.expression_here(expression))
    }

    pub fn optional(&mut self, expression: Option<&Expr>) -> Node {
        expression.map_or(Node::Nothing, |expression| self.expression(expression))
    }

    fn all(&mut self, expressions: &[Expr]) -> Vec<Node> {
        expressions.iter().map(|each| self.expression(each)).collect()
    }

    fn expression_here(&mut self, expression: &Expr) -> Node {
        match expression {
            Expr::StringLiteral(text) => Node::text(text.value.to_str()),
            Expr::BytesLiteral(bytes) => {
                Node::text(&String::from_utf8_lossy(&bytes.value.bytes().collect::<Vec<_>>()))
            }
            Expr::NumberLiteral(number) => {
                number.value.as_int().and_then(ast::Int::as_i64).map_or(Node::Unknown, Node::Number)
            }
            Expr::BooleanLiteral(truth) => Node::Truth(truth.value),
            Expr::NoneLiteral(_) => Node::Nothing,
            Expr::FString(text) => self.formatted(text),
            Expr::Name(name) => Node::name(name.id.as_str()),
            Expr::List(ast::ExprList { elts, .. })
            | Expr::Tuple(ast::ExprTuple { elts, .. })
            | Expr::Set(ast::ExprSet { elts, .. }) => Node::List(self.all(elts)),
            Expr::Dict(map) => {
                let field = |item: &ast::DictItem| match &item.key {
                    Some(key) => (self.expression(key), self.expression(&item.value)),
                    None => (Node::Unknown, self.expression(&item.value).spread()),
                };
                Node::Map(map.items.iter().map(field).collect())
            }
            Expr::Starred(inner) => self.expression(&inner.value).spread(),
            Expr::Await(inner) => self.expression(&inner.value),
            Expr::Yield(inner) => Node::jump(Jump::Yield, self.optional(inner.value.as_deref())),
            Expr::YieldFrom(inner) => {
                let each = Node::jump(Jump::Yield, Node::name("<item>"));
                Node::each(Node::name("<item>"), self.expression(&inner.value), each, Binding::Block)
            }
            Expr::Attribute(member) if member.attr.as_str() == "__dict__" => self.expression(&member.value),
            Expr::Attribute(member) => self.expression(&member.value).field(member.attr.as_str()),
            Expr::Subscript(member) => match &*member.slice {
                Expr::Slice(slice) => {
                    let bounds =
                        [&slice.lower, &slice.upper, &slice.step].map(|own| self.optional(own.as_deref()));
                    self.expression(&member.value).field("slice").call(bounds.into(), self.line(member))
                }
                key => self.expression(&member.value).member(self.expression(key)),
            },
            Expr::Call(call) => self.call(call),
            Expr::Named(named) => {
                self.expression(&named.target).assign(self.expression(&named.value), Binding::Function)
            }
            Expr::If(choice) => Node::either(
                self.expression(&choice.test),
                self.expression(&choice.body),
                self.expression(&choice.orelse),
            ),
            Expr::Lambda(lambda) => {
                let function =
                    lambda.parameters.as_deref().map(|own| self.signature(own)).unwrap_or_default();
                Node::Function(Function { body: self.expression(&lambda.body), ..function }.into())
            }
            Expr::BinOp(last) => self.binary_chain(last),
            Expr::BoolOp(all) => {
                let operator = if all.op == BoolOp::And { Operator::And } else { Operator::Or };
                self.all(&all.values)
                    .into_iter()
                    .reduce(|left, right| left.with(operator, right))
                    .unwrap_or_default()
            }
            Expr::Compare(test) => match (&*test.ops, &*test.comparators) {
                ([operator], [right]) => {
                    self.expression(&test.left).with(comparison(*operator), self.expression(right))
                }
                _ => Node::unknown_after(vec![
                    self.expression(&test.left),
                    Node::List(self.all(&test.comparators)),
                ]),
            },
            Expr::UnaryOp(unary) => match (unary.op, self.expression(&unary.operand)) {
                (UnaryOp::Not, inner) => inner.negated(),
                (UnaryOp::USub, Node::Number(number)) => Node::Number(number.saturating_neg()),
                (_, inner) => Node::unknown_after(vec![inner]),
            },
            Expr::ListComp(ast::ExprListComp { elt, generators, .. })
            | Expr::SetComp(ast::ExprSetComp { elt, generators, .. })
            | Expr::Generator(ast::ExprGenerator { elt, generators, .. }) => {
                Node::Scope(vec![self.comprehension(elt, generators)])
            }
            Expr::DictComp(map) => {
                Node::Scope(vec![self.comprehension(&map.value, &map.generators), Node::Unknown])
            }
            _ => Node::Unknown,
        }
    }

    fn formatted(&mut self, text: &ast::ExprFString) -> Node {
        let mut parts = Vec::new();
        for part in text.value.iter() {
            match part {
                FStringPart::Literal(literal) => parts.push(Node::text(&literal.value)),
                FStringPart::FString(inner) => parts.extend(inner.elements.iter().map(|element| {
                    match element {
                        InterpolatedStringElement::Literal(literal) => Node::text(&literal.value),
                        InterpolatedStringElement::Interpolation(value) if value.conversion.is_repr() => {
                            Node::Builtin(Meaning::Quote)
                                .call(vec![self.expression(&value.expression)], self.line(value))
                        }
                        InterpolatedStringElement::Interpolation(value) => self.expression(&value.expression),
                    }
                })),
            }
        }
        Node::Join(parts)
    }

    fn call(&mut self, call: &ast::ExprCall) -> Node {
        let is_super =
            |inner: &ast::ExprCall| inner.func.as_name_expr().is_some_and(|name| name.id == "super");
        let (callee, mut arguments) = match &*call.func {
            Expr::Attribute(member) if member.value.as_call_expr().is_some_and(is_super) => {
                (Node::Builtin(Meaning::Inherited), vec![Node::text(&member.attr)])
            }
            other => (self.expression(other), Vec::new()),
        };
        arguments.extend(self.all(&call.arguments.args));
        let named = call.arguments.keywords.iter().map(|keyword| match &keyword.arg {
            Some(name) => (name.as_str().into(), self.expression(&keyword.value)),
            None => ("".into(), self.expression(&keyword.value).spread()),
        });
        Node::Call(Box::new(Call {
            callee,
            arguments,
            named: named.collect(),
            line: self.line(&call.arguments),
        }))
    }

    /// A function without its body.
    pub fn signature(&mut self, all: &ast::Parameters) -> Function {
        let mut plain = |own: &ast::ParameterWithDefault| {
            Node::name(own.parameter.name.as_str())
                .or_default(own.default.as_deref().map(|value| self.expression(value)))
        };
        let mut parameters: Vec<_> = all.posonlyargs.iter().chain(&all.args).map(&mut plain).collect();
        parameters.extend(all.vararg.iter().map(|rest| Node::name(rest.name.as_str()).spread()));
        parameters.extend(all.kwonlyargs.iter().map(plain));
        Function {
            parameters,
            named_rest: all.kwarg.as_ref().map(|rest| rest.name.as_str().into()),
            ..Function::default()
        }
    }

    /// `a + b + c` leans left, and is no nesting.
    fn binary_chain(&mut self, last: &ast::ExprBinOp) -> Node {
        let links: Vec<_> = std::iter::successors(Some(last), |link| link.left.as_bin_op_expr()).collect();
        let first = self.expression(&links[links.len() - 1].left);
        links
            .iter()
            .rev()
            .fold(first, |left, link| left.with(arithmetic(link.op), self.expression(&link.right)))
    }

    fn comprehension(&mut self, item: &Expr, loops: &[Comprehension]) -> Node {
        let Some((first, inner)) = loops.split_first() else { return self.expression(item) };
        let mut body = self.nested(|own| own.comprehension(item, inner));
        if let Some(test) =
            self.all(&first.ifs).into_iter().reduce(|left, right| left.with(Operator::And, right))
        {
            body = Node::Choice(vec![(test, body)]);
        }
        let all =
            Node::each(self.expression(&first.target), self.expression(&first.iter), body, Binding::Block);
        if inner.is_empty() { all } else { all.field("flatten").call(Vec::new(), self.line(item)) }
    }
}

pub fn arithmetic(operator: ast::Operator) -> Operator {
    match operator {
        // The flags of `os.open` are followed as letters of a mode.
        ast::Operator::Add | ast::Operator::BitOr => Operator::Add,
        ast::Operator::Div => Operator::Divide,
        ast::Operator::Mod => Operator::Modulo,
        _ => Operator::Other,
    }
}

fn comparison(operator: CmpOp) -> Operator {
    match operator {
        CmpOp::Eq | CmpOp::Is => Operator::Equal,
        CmpOp::NotEq | CmpOp::IsNot => Operator::NotEqual,
        CmpOp::Lt => Operator::Less,
        CmpOp::LtE => Operator::NotGreater,
        CmpOp::Gt => Operator::Greater,
        CmpOp::GtE => Operator::NotLess,
        CmpOp::In => Operator::In,
        CmpOp::NotIn => Operator::NotIn,
    }
}
