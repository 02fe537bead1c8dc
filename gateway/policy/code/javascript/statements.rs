//! JavaScript's statements, functions and classes as nodes.

use oxc_ast::ast::{
    Class, ClassElement, Declaration, ExportDefaultDeclarationKind, ForStatement, ForStatementInit,
    ForStatementLeft, Function, IfStatement, ImportDeclaration, ImportDeclarationSpecifier,
    MethodDefinitionKind, Statement, SwitchStatement, TSModuleReference, VariableDeclaration,
    VariableDeclarationKind,
};

use super::lowering::Lowering;
use crate::policy::code::tree::{Binding, Jump, Node, Operator, SUBJECT, THIS};

impl Lowering<'_> {
    /// Each with whether it holds from the start of its block.
    pub fn statements(&mut self, statements: &[Statement<'_>]) -> Vec<(bool, Node)> {
        let is_hoisted = |statement: &Statement<'_>| match statement {
            Statement::ExportDeclaration(export) => {
                matches!(export.declaration, Declaration::FunctionDeclaration(_))
            }
            other => matches!(other, Statement::FunctionDeclaration(_) | Statement::ImportDeclaration(_)),
        };
        statements.iter().map(|each| (is_hoisted(each), self.statement(each))).collect()
    }

    fn block(&mut self, statements: &[Statement<'_>]) -> Vec<Node> {
        let mut all = self.statements(statements);
        all.sort_by_key(|(is_hoisted, _)| !is_hoisted);
        all.into_iter().map(|(_, node)| node).collect()
    }

    pub fn body(&mut self, statements: &[Statement<'_>]) -> Node {
        Node::Block(self.block(statements).into_iter().chain([Node::Nothing]).collect())
    }

    fn statement(&mut self, statement: &Statement<'_>) -> Node {
        self.nested(|own| own.statement_here(statement))
    }

    fn statement_here(&mut self, statement: &Statement<'_>) -> Node {
        match statement {
            Statement::ExpressionStatement(plain) => self.expression(&plain.expression),
            Statement::BlockStatement(block) => Node::Scope(self.block(&block.body)),
            Statement::LabeledStatement(labelled) => self.statement(&labelled.body),
            Statement::IfStatement(choice) => self.choice(choice),
            Statement::SwitchStatement(choice) => self.cases(choice),
            Statement::WhileStatement(each) => {
                Node::repeated(self.expression(&each.test), self.statement(&each.body))
            }
            Statement::DoWhileStatement(each) => Node::repeated(
                Node::Truth(true),
                Node::Block(vec![self.statement(&each.body), self.expression(&each.test)]),
            ),
            Statement::ForStatement(each) => self.counting_loop(each),
            Statement::ForOfStatement(each) => self.each(&each.left, &each.right, &each.body),
            Statement::ForInStatement(each) => match self.each(&each.left, &each.right, &each.body) {
                Node::Loop(parts, binding) => {
                    let [target, object, body] = *parts;
                    Node::each(
                        target,
                        object.field("keys").call(Vec::new(), self.line(each.span.start)),
                        body,
                        binding,
                    )
                }
                other => other,
            },
            Statement::TryStatement(attempt) => {
                let body = Node::Scope(self.block(&attempt.block.body));
                let handlers = attempt
                    .handler
                    .iter()
                    .map(|own| (Node::Unknown, Node::Scope(self.block(&own.body.body))))
                    .collect();
                let last = attempt
                    .finalizer
                    .as_ref()
                    .map_or(Node::Nothing, |own| Node::Scope(self.block(&own.body)));
                Node::Try(Box::new([body, Node::Choice(handlers), last]))
            }
            Statement::ReturnStatement(end) => Node::jump(Jump::Return, self.optional(end.argument.as_ref())),
            Statement::ThrowStatement(end) => Node::jump(Jump::Exit, self.expression(&end.argument)),
            Statement::BreakStatement(end) if end.label.is_none() => Node::jump(Jump::Break, Node::Nothing),
            Statement::ContinueStatement(_) => Node::jump(Jump::Continue, Node::Nothing),
            Statement::ImportDeclaration(import) => self.imports(import),
            Statement::ExportDeclaration(export) => {
                let names = match &export.declaration {
                    Declaration::VariableDeclaration(all) => {
                        all.declarations.iter().flat_map(|each| each.id.get_binding_identifiers()).collect()
                    }
                    other => Vec::from_iter(other.id()),
                };
                let exports = names.iter().map(|own| exported(&own.name, Node::name(&own.name)));
                Node::Block(std::iter::once(self.declaration(&export.declaration)).chain(exports).collect())
            }
            Statement::ExportNamedDeclaration(export) => Node::Block(
                export
                    .specifiers
                    .iter()
                    .map(|own| exported(&own.exported.name(), Node::name(&own.local.name())))
                    .collect(),
            ),
            Statement::ExportFromDeclaration(export) => {
                let module = Node::name(SUBJECT)
                    .assign(self.import(Node::text(&export.source.value), export.span), Binding::Block);
                let names = export
                    .specifiers
                    .iter()
                    .map(|own| exported(&own.exported.name(), Node::name(SUBJECT).field(&own.local.name())));
                Node::Scope(std::iter::once(module).chain(names).collect())
            }
            Statement::ExportAllDeclaration(export) => {
                let module = self.import(Node::text(&export.source.value), export.span);
                Node::name("exports").field("assign").call(vec![module], self.line(export.span.start))
            }
            Statement::ExportDefaultDeclaration(export) => {
                let (name, value) = match &export.declaration {
                    ExportDefaultDeclarationKind::FunctionDeclaration(own) => {
                        (own.id.as_ref(), self.function(own))
                    }
                    ExportDefaultDeclarationKind::ClassDeclaration(own) => (own.id.as_ref(), self.class(own)),
                    other => (None, self.optional(other.as_expression())),
                };
                exported(
                    "default",
                    name.map_or(Node::Unknown, |own| Node::name(&own.name)).assign(value, Binding::Block),
                )
            }
            other => {
                other.as_declaration().map_or(Node::Nothing, |declaration| self.declaration(declaration))
            }
        }
    }

    fn declaration(&mut self, declaration: &Declaration<'_>) -> Node {
        let value = match declaration {
            Declaration::VariableDeclaration(variables) => return self.variables(variables),
            Declaration::FunctionDeclaration(function) if function.body.is_some() => self.function(function),
            Declaration::ClassDeclaration(class) => self.class(class),
            Declaration::TSImportEqualsDeclaration(import) => match &import.module_reference {
                TSModuleReference::ExternalModuleReference(module) => {
                    self.import(Node::text(&module.expression.value), import.span)
                }
                _ => Node::Unknown,
            },
            _ => return Node::Nothing,
        };
        declaration.id().map_or(Node::Unknown, |own| Node::name(&own.name)).assign(value, Binding::Block)
    }

    fn variables(&mut self, all: &VariableDeclaration<'_>) -> Node {
        let binding =
            if all.kind == VariableDeclarationKind::Var { Binding::Function } else { Binding::Block };
        let declared = all.declarations.iter().filter(|_| !all.declare);
        Node::Block(
            declared
                .map(|each| self.pattern(&each.id).assign(self.optional(each.init.as_ref()), binding))
                .collect(),
        )
    }

    pub fn function(&mut self, function: &Function<'_>) -> Node {
        let body = function.body.as_ref().map_or(Node::Unknown, |body| self.body(&body.statements));
        // TypeScript makes a field of a constructor's parameter that says `private` or the like.
        let fields = function.params.items.iter().filter(|own| own.accessibility.is_some() || own.readonly);
        let fields = fields.filter_map(|own| own.pattern.get_identifier_name());
        let fields =
            fields.map(|name| Node::name(THIS).field(&name).assign(Node::name(&name), Binding::Existing));
        Node::function(self.parameters(&function.params), Node::Block(fields.chain([body]).collect()))
    }

    pub fn class(&mut self, class: &Class<'_>) -> Node {
        let mut body = Vec::new();
        for element in &class.body.body {
            let (key, value) = match element {
                ClassElement::MethodDefinition(method) if method.kind == MethodDefinitionKind::Set => {
                    continue;
                }
                ClassElement::MethodDefinition(method) if method.kind == MethodDefinitionKind::Get => {
                    (self.key(&method.key), self.nested(|own| own.function(&method.value)).into_getter())
                }
                ClassElement::MethodDefinition(method) => {
                    (self.key(&method.key), self.nested(|own| own.function(&method.value)))
                }
                ClassElement::PropertyDefinition(field) => (
                    self.key(&field.key),
                    field.value.as_ref().map_or(Node::Unknown, |own| self.expression(own)),
                ),
                ClassElement::StaticBlock(block) => (Node::Unknown, Node::Scope(self.block(&block.body))),
                _ => continue,
            };
            body.push(if let Node::Text(name) = key {
                Node::Name(name).assign(value, Binding::Block)
            } else {
                value
            });
        }
        Node::Class(Box::new([
            self.optional(class.heritage.as_ref().map(|base| &base.expression)),
            Node::Block(body),
        ]))
    }

    fn choice(&mut self, first: &IfStatement<'_>) -> Node {
        let (mut arms, mut choice) = (Vec::new(), first);
        loop {
            arms.push((self.expression(&choice.test), self.statement(&choice.consequent)));
            match &choice.alternate {
                Some(Statement::IfStatement(next)) => choice = next,
                last => {
                    arms.extend(last.iter().map(|last| (Node::Truth(true), self.statement(last))));
                    return Node::Choice(arms);
                }
            }
        }
    }

    /// A case runs if it matches, or if one before it has run and not left the `switch`.
    fn cases(&mut self, choice: &SwitchStatement<'_>) -> Node {
        let (matched, mut cases) = (|| Node::name("<matched>"), Vec::new());
        for case in &choice.cases {
            let test = case.test.as_ref().map_or(Node::Truth(true), |test| {
                Node::name(SUBJECT).with(Operator::Equal, self.expression(test))
            });
            let mut body = self.block(&case.consequent);
            body.push(matched().assign(Node::Truth(true), Binding::Existing));
            // A default that is not the last case must not hide those after it.
            let test = if case.test.is_none() && cases.len() + 1 < choice.cases.len() {
                Node::Unknown
            } else {
                test
            };
            cases.push(Node::Choice(vec![(matched().with(Operator::Or, test), Node::Block(body))]));
        }
        let once = Node::List(vec![self.expression(&choice.discriminant)]);
        Node::Scope(vec![
            matched().assign(Node::Truth(false), Binding::Block),
            Node::each(Node::name(SUBJECT), once, Node::Block(cases), Binding::Block),
        ])
    }

    fn counting_loop(&mut self, each: &ForStatement<'_>) -> Node {
        let start = match &each.init {
            Some(ForStatementInit::VariableDeclaration(variables)) => self.variables(variables),
            other => self.optional(other.as_ref().and_then(ForStatementInit::as_expression)),
        };
        let test = each.test.as_ref().map_or(Node::Truth(true), |test| self.expression(test));
        // The update also follows a `continue`.
        let pass =
            [self.statement(&each.body), Node::Choice(Vec::new()), self.optional(each.update.as_ref())];
        Node::Scope(vec![start, Node::repeated(test, Node::Try(Box::new(pass)))])
    }

    fn each(
        &mut self,
        left: &ForStatementLeft<'_>,
        items: &oxc_ast::ast::Expression<'_>,
        body: &Statement<'_>,
    ) -> Node {
        let target = match left {
            ForStatementLeft::VariableDeclaration(own) => {
                own.declarations.first().map(|first| self.pattern(&first.id))
            }
            other => other.as_assignment_target().map(|target| self.target(target)),
        };
        let pass = Node::Scope(vec![
            target.unwrap_or_default().assign(Node::name("<item>"), Binding::Block),
            self.statement(body),
        ]);
        Node::each(Node::name("<item>"), self.expression(items), pass, Binding::Block)
    }

    fn imports(&mut self, import: &ImportDeclaration<'_>) -> Node {
        let module = Node::name(SUBJECT)
            .assign(self.import(Node::text(&import.source.value), import.span), Binding::Block);
        let names = import.specifiers.iter().flatten().map(|specifier| {
            let value = match specifier {
                ImportDeclarationSpecifier::ImportSpecifier(named) => {
                    Node::name(SUBJECT).field(&named.imported.name())
                }
                ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => Node::name(SUBJECT).field("default"),
                ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => Node::name(SUBJECT),
            };
            Node::name(&specifier.local().name).assign(value, Binding::Block)
        });
        Node::Block(std::iter::once(module).chain(names).collect())
    }
}

fn exported(name: &str, value: Node) -> Node {
    Node::name("exports").field(name).assign(value, Binding::Existing)
}
