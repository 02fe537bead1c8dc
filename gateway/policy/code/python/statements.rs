//! Python's statements as nodes.

use ruff_python_ast::{self as ast, ExceptHandler, Expr, Pattern, PySourceType, Stmt};

use super::expressions::{Lowering, arithmetic};
use super::size;
use crate::policy::budget::OverBudget;
use crate::policy::code::meaning::Meaning;
use crate::policy::code::tree::{Binding, Input, Jump, LineEnds, Node, Operator, SUBJECT, THIS, dedent};

/// A function under one of these is called by a library, such as Click or `atexit`.
const CALLING_DECORATORS: [&str; 4] = ["command", "group", "callback", "register"];

/// Python runs nothing of a file that does not parse.
pub fn parse(input: Input<'_>) -> Result<Node, OverBudget> {
    let text = dedent(input.text);
    if !size::is_shallow(&text, || input.charge(1))? {
        input.depth.cut();
        return Ok(Node::Unknown);
    }
    let parsed = ruff_python_parser::parse_unchecked_source(&text, PySourceType::Python);
    if !parsed.errors().is_empty() && !input.has_gaps {
        // Another version of Python may take it.
        input.depth.cut();
        return Ok(Node::Unknown);
    }
    let mut lowering = Lowering { lines: LineEnds::of(&text), depth: input.depth };
    let statements =
        parsed.syntax().body.iter().map(|statement| match lowering.statement(statement, false) {
            // What follows in a part may belong to another function.
            node if input.has_gaps => node.catching_jumps(),
            node => node,
        });
    Ok(Node::Block(statements.collect()))
}

impl Lowering<'_> {
    fn block(&mut self, statements: &[Stmt]) -> Node {
        Node::Block(statements.iter().map(|statement| self.statement(statement, false)).collect())
    }

    fn statement(&mut self, statement: &Stmt, is_in_class: bool) -> Node {
        self.nested(|own| own.statement_here(statement, is_in_class))
    }

    fn statement_here(&mut self, statement: &Stmt, is_in_class: bool) -> Node {
        let bind = |target: Node, value| target.assign(value, Binding::Function);
        match statement {
            Stmt::Expr(plain) => self.expression(&plain.value),
            Stmt::Assign(all) => match all.targets.as_slice() {
                [target] => bind(self.expression(target), self.expression(&all.value)),
                targets => {
                    let first = bind(Node::name("<value>"), self.expression(&all.value));
                    let others =
                        targets.iter().map(|target| bind(self.expression(target), Node::name("<value>")));
                    Node::Block(std::iter::once(first).chain(others).collect())
                }
            },
            Stmt::AnnAssign(typed) => bind(
                self.expression(&typed.target),
                typed.value.as_ref().map_or(Node::Unknown, |value| self.expression(value)),
            ),
            Stmt::AugAssign(update) => Node::Update(
                Box::new([self.expression(&update.target), self.expression(&update.value)]),
                arithmetic(update.op),
            ),
            Stmt::FunctionDef(function) => self.function(function, is_in_class),
            Stmt::ClassDef(class) => {
                let body = Node::Block(class.body.iter().map(|own| self.statement(own, true)).collect());
                bind(
                    Node::name(class.name.as_str()),
                    Node::Class(Box::new([self.optional(class.bases().first()), body])),
                )
            }
            Stmt::If(choice) => {
                let mut arms = vec![(self.expression(&choice.test), self.block(&choice.body))];
                for clause in &choice.elif_else_clauses {
                    arms.push((
                        clause.test.as_ref().map_or(Node::Truth(true), |test| self.expression(test)),
                        self.block(&clause.body),
                    ));
                }
                Node::Choice(arms)
            }
            Stmt::Match(choice) => self.cases(choice),
            Stmt::For(each) => {
                let (target, items) = (self.expression(&each.target), self.expression(&each.iter));
                let passes = Node::each(target, items, self.block(&each.body), Binding::Function);
                Node::Block(vec![passes, Node::Choice(vec![(Node::Unknown, self.block(&each.orelse))])])
            }
            Stmt::While(each) => {
                let passes = Node::repeated(self.expression(&each.test), self.block(&each.body));
                Node::Block(vec![passes, Node::Choice(vec![(Node::Unknown, self.block(&each.orelse))])])
            }
            Stmt::With(with) => self.with(with),
            Stmt::Try(attempt) => {
                let body = Node::Block(vec![self.block(&attempt.body), self.block(&attempt.orelse)]);
                let handlers = attempt
                    .handlers
                    .iter()
                    .map(|ExceptHandler::ExceptHandler(own)| (Node::Unknown, self.block(&own.body)));
                Node::Try(Box::new([body, Node::Choice(handlers.collect()), self.block(&attempt.finalbody)]))
            }
            Stmt::Return(end) => Node::jump(Jump::Return, self.optional(end.value.as_deref())),
            Stmt::Raise(end) => Node::jump(Jump::Exit, self.optional(end.exc.as_deref())),
            Stmt::Break(_) => Node::jump(Jump::Break, Node::Nothing),
            Stmt::Continue(_) => Node::jump(Jump::Continue, Node::Nothing),
            Stmt::Assert(test) => self.expression(&test.test),
            Stmt::Global(ast::StmtGlobal { names, .. }) | Stmt::Nonlocal(ast::StmtNonlocal { names, .. }) => {
                Node::Block(names.iter().map(|name| Node::Outer(name.as_str().into())).collect())
            }
            Stmt::Import(import) => {
                let each = |alias: &ast::Alias| {
                    let (name, meaning) = match &alias.asname {
                        Some(own) => (own.as_str(), Meaning::Import),
                        None => (alias.name.split('.').next().unwrap_or_default(), Meaning::ImportRoot),
                    };
                    bind(
                        Node::name(name),
                        Node::Builtin(meaning).call(vec![Node::text(&alias.name)], self.line(import)),
                    )
                };
                Node::Block(import.names.iter().map(each).collect())
            }
            Stmt::ImportFrom(import) => self.import_from(import),
            _ => Node::Nothing,
        }
    }

    fn function(&mut self, source: &ast::StmtFunctionDef, is_method: bool) -> Node {
        let decorators: Vec<_> = source.decorator_list.iter().map(|own| last_name(&own.expression)).collect();
        let (mut function, mut body) = (self.signature(&source.parameters), Vec::new());
        if is_method
            && !decorators.contains(&"staticmethod")
            && matches!(function.parameters.first(), Some(Node::Name(_)))
        {
            body.push(function.parameters.remove(0).assign(Node::name(THIS), Binding::Block));
        }
        body.extend([self.block(&source.body), Node::Nothing]);
        function.body = Node::Block(body);
        function.is_getter = decorators.iter().any(|name| name.ends_with("property"));
        let is_automatic = |call: &ast::ExprCall| call.arguments.find_keyword("autouse").is_some();
        function.runs_with_each_test =
            source.decorator_list.iter().any(|own| own.expression.as_call_expr().is_some_and(is_automatic));
        let name = || Node::name(source.name.as_str());
        let mut nodes = vec![name().assign(Node::Function(function.into()), Binding::Function)];
        if decorators.iter().any(|name| CALLING_DECORATORS.contains(name)) {
            nodes.push(Node::Unknown.call(vec![name()], self.line(source)));
        }
        Node::Block(nodes)
    }

    fn with(&mut self, with: &ast::StmtWith) -> Node {
        let (mut nodes, line) = (Vec::new(), self.line(with));
        let has = |name| with.items.iter().any(|item| last_name(&item.context_expr) == name);
        if has("chdir") {
            nodes.push(
                Node::name("<folder>")
                    .assign(Node::Builtin(Meaning::WorkingDirectory).call(Vec::new(), line), Binding::Block),
            );
        }
        let manager = |position: usize| Node::name(&format!("<manager {position}>"));
        let call = |name, manager| Node::Builtin(Meaning::Protocol(name)).call(vec![manager], line);
        for (position, item) in with.items.iter().enumerate() {
            let value = manager(position).assign(self.expression(&item.context_expr), Binding::Block);
            nodes.push(
                self.optional(item.optional_vars.as_deref())
                    .assign(call("__enter__", value), Binding::Function),
            );
        }
        let mut last: Vec<_> =
            (0..with.items.len()).map(|position| call("__exit__", manager(position))).collect();
        last.extend(
            has("chdir")
                .then(|| Node::Builtin(Meaning::ChangeDirectory).call(vec![Node::name("<folder>")], line)),
        );
        // A manager may swallow an exception.
        let handlers =
            Vec::from_iter((has("suppress") || has("raises")).then_some((Node::Unknown, Node::Nothing)));
        nodes.push(Node::Try(Box::new([self.block(&with.body), Node::Choice(handlers), Node::Block(last)])));
        Node::Scope(nodes)
    }

    fn cases(&mut self, choice: &ast::StmtMatch) -> Node {
        let subject = Node::name(SUBJECT).assign(self.expression(&choice.subject), Binding::Block);
        let arm = |case: &ast::MatchCase| {
            let test = match &case.pattern {
                _ if case.guard.is_some() => Node::Unknown,
                Pattern::MatchValue(plain) => {
                    Node::name(SUBJECT).with(Operator::Equal, self.expression(&plain.value))
                }
                Pattern::MatchAs(any) if any.pattern.is_none() => Node::Truth(true),
                _ => Node::Unknown,
            };
            (test, self.block(&case.body))
        };
        Node::Scope(vec![subject, Node::Choice(choice.cases.iter().map(arm).collect())])
    }

    fn import_from(&mut self, import: &ast::StmtImportFrom) -> Node {
        let line = self.line(import);
        let load = |name: Node| Node::Builtin(Meaning::Import).call(vec![name], line);
        let module = ".".repeat(import.level as usize) + import.module.as_deref().unwrap_or_default();
        let mut nodes = vec![Node::name(SUBJECT).assign(Node::text(&module), Binding::Block)];
        for alias in &import.names {
            let (name, module) = (alias.name.as_str(), || Node::name(SUBJECT));
            let target = Node::name(alias.asname.as_deref().unwrap_or(name));
            let inner = |dot| load(Node::Join(vec![module(), Node::text(dot), Node::text(name)]));
            nodes.push(match &import.module {
                _ if name == "*" => Node::Builtin(Meaning::ImportAll).call(vec![load(module())], line),
                // The name may be that of a module in a package.
                Some(_) => target
                    .assign(Node::Block(vec![inner("."), load(module()).field(name)]), Binding::Function),
                None => target.assign(inner(""), Binding::Function),
            });
        }
        Node::Scope(nodes)
    }
}

/// `c` of `a.b.c(d)`.
fn last_name(expression: &Expr) -> &str {
    match expression.as_call_expr().map_or(expression, |call| &call.func) {
        Expr::Name(name) => name.id.as_str(),
        Expr::Attribute(member) => member.attr.as_str(),
        _ => "",
    }
}
