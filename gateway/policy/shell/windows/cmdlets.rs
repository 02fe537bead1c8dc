//! What a known cmdlet gives and runs.

use std::rc::Rc;

use super::binding::{Bound, Given};
use super::blocks::NOT_POWERSHELL;
use super::environment::split_name;
use super::equivalents::lines;
use super::filters::selected;
use super::members::{parent, property};
use super::session::PowerShell;
use super::value::{Datum, Value};
use crate::policy::shell::{Limited, STRING_BYTES, Stream};
use crate::policy::traffic::Purpose;
use crate::policy::windows::table::Does;
use crate::policy::windows::{command_line, powershell};
use crate::policy::word::{COMPUTED, SPLITS, without_globs};

impl PowerShell<'_, '_> {
    pub fn cmdlet(
        &mut self,
        bound: &Bound,
        given: &[Given],
        input: Option<&Datum>,
        spelt: &str,
    ) -> Limited<Value> {
        let (entry, position) = (bound.known.entry, self.shell.actions.len());
        let words = [bound.known.name.to_owned()].into_iter().chain(bound.words.iter().cloned()).collect();
        let stream = input.map_or(Stream::Nothing, |input| lines(&input.texts()));
        self.shell
            .record_builtin((words, spelt), !entry.pure, |shell| shell.run_equivalent(bound, &stream))?;
        let has_data = match bound.known.name.starts_with('.') {
            true => self.has_computed_header,
            // What is piped into a request is its body.
            false => input.is_some() && !entry.bodies.is_empty(),
        };
        for address in bound.texts("Uri").iter().filter(|_| has_data) {
            self.shell.add_destinations(position, address, Purpose::Send)?;
        }
        if !matches!(entry.does, Some(Does::ForEach | Does::Where | Does::SetVariable)) {
            let arguments: Vec<_> = bound.items("ArgumentList").cloned().map(Given::plain).collect();
            self.read_blocks(given, &arguments, input)?;
        }
        let Some(does) = entry.does else { return Ok(Value::unknown()) };
        let objects = || match bound.is_given("InputObject") {
            true => Datum::of_items(bound.items("InputObject").cloned().collect()),
            false => input.cloned().unwrap_or_else(Datum::unknown),
        };
        match does {
            Does::Where => self.filter(&objects(), given),
            Does::ForEach => self.for_each_object(bound, objects()),
            Does::Evaluate | Does::Compile => self.run_text(bound, position),
            Does::Start => self.start(bound).map(|()| Value::unknown()),
            Does::Construct => self.construct(bound, position),
            Does::Environment => self.environment(&bound.text("Name").unwrap_or_else(|| "TEMP".to_owned())),
            Does::SetAlias | Does::SetVariable | Does::Import => {
                self.define(does, bound, position).map(|()| Value::null())
            }
            Does::Select => Ok(selected(bound, &objects()).into()),
            Does::TestPath => {
                let name = bound.text("Path").or_else(|| bound.text("LiteralPath")).unwrap_or_default();
                self.checks.tested_file = self.shell.resolved(&name)?;
                Ok(Value::unknown())
            }
            Does::Address => Ok(Datum::of(&bound.text("Uri").unwrap_or_default()).into()),
            Does::Pass => Ok(objects().into()),
            _ => self.objects_of(does, bound).map(|items| Datum::of_items(items).into()),
        }
    }

    fn objects_of(&self, does: Does, bound: &Bound) -> Limited<Vec<Datum>> {
        let has_path = bound.is_given("Path") || bound.is_given("LiteralPath");
        let files = |names: Vec<String>| -> Limited<Vec<Datum>> {
            let file = |name: &String| Ok(Datum::File(self.shell.full_name(name)?.into()));
            if names.is_empty() { Ok(vec![Datum::unknown()]) } else { names.iter().map(file).collect() }
        };
        let paths = [bound.texts("Path"), bound.texts("LiteralPath")].concat();
        Ok(match does {
            Does::List => files(self.listed(bound)?)?,
            Does::Item if !has_path => files(vec![".".to_owned()])?,
            Does::Item | Does::Create => files(self.shell.selected_files(bound)?)?,
            Does::JoinPath => {
                let children =
                    [bound.texts("ChildPath"), bound.texts("AdditionalChildPath")].concat().join("\\");
                self.shell.keep(paths.len().saturating_mul(2 * (STRING_BYTES + children.len())))?;
                // Unlike the cmdlet, .NET starts again at a part that is a whole path.
                let is_whole = bound.known.name.ends_with("Combine") && children.get(1..2) == Some(":");
                let separator = if self.shell.place.is_windows() { "\\" } else { "/" };
                let joined = |folder: &String| match is_whole {
                    true => Datum::of(&children),
                    false => Datum::of(
                        &[folder.trim_end_matches(['/', '\\']), &children.replace('\\', separator)]
                            .join(separator),
                    ),
                };
                paths.iter().filter(|folder| !folder.is_empty()).map(joined).collect()
            }
            Does::SplitPath if bound.has("Leaf") => {
                paths.iter().map(|path| Datum::of(split_name(path).1)).collect()
            }
            Does::SplitPath
                if ["LeafBase", "Extension", "Qualifier", "NoQualifier", "IsAbsolute"]
                    .iter()
                    .any(|own| bound.has(own)) =>
            {
                vec![Datum::unknown()]
            }
            Does::SplitPath => paths.iter().map(|path| parent(path)).collect(),
            Does::FindProgram => bound
                .texts("Name")
                .iter()
                .map(|name| Datum::File(format!("{COMPUTED}/{}", name.replace(['*', '?'], "\0")).into()))
                .collect(),
            Does::FindProcess if bound.has("Name") => {
                bound.texts("Name").into_iter().map(|name| Datum::Process(name.into())).collect()
            }
            Does::FindProcess if bound.is_given("Id") || bound.is_given("InputObject") => {
                vec![Datum::unknown()]
            }
            Does::FindProcess => vec![Datum::Process("*".into())],
            _ => Vec::new(),
        })
    }

    fn for_each_object(&mut self, bound: &Bound, input: Datum) -> Limited<Value> {
        let code = ["Begin", "Process", "Parallel", "ArgumentList", "RemainingScripts", "End"]
            .map(|name| bound.items(name));
        let (blocks, others): (Vec<_>, Vec<_>) =
            code.into_iter().flatten().partition(|item| matches!(item, Datum::Block(_)));
        if let Some((member, arguments)) = others.split_first().filter(|_| blocks.is_empty()) {
            // The name is that of a property or of a method.
            let (name, value) = (member.text(), property(&input, &member.text()));
            let is_property = value.items().iter().any(|item| *item != Datum::unknown());
            return if is_property { Ok(value.into()) } else { self.method(&input, &name, arguments) };
        }
        self.for_each_item(&input.into(), |this, item| {
            let mut outputs = Vec::new();
            for block in &blocks {
                let Datum::Block(block) = block else { continue };
                outputs.push(this.with_item(item.clone(), |this| this.call(block, &[], None))?);
            }
            this.output_of(outputs)
        })
    }

    /// The command's action is at `position`.
    fn run_text(&mut self, bound: &Bound, position: usize) -> Limited<Value> {
        let script = without_globs(&bound.texts("Command").join("\n"));
        let compiles = bound.known.entry.does == Some(Does::Compile);
        // As in `iex "& { $(irm …) } -Quiet"`.
        let is_unknown =
            script.trim_start_matches(['&', '.', '{', ' ', '\n']).starts_with([COMPUTED, SPLITS]);
        if is_unknown {
            self.shell.runs_unknown_code(position, "it runs a script that is computed")?;
        }
        if !compiles {
            return if is_unknown { Ok(Value::unknown()) } else { self.evaluate(&script) };
        }
        let script = powershell::parse(if is_unknown { "" } else { &script }, None, self.shell.budget)?;
        if !script.is_complete {
            self.shell.unreadable(NOT_POWERSHELL)?;
        }
        self.deferred.push(Rc::clone(&script.body));
        Ok(Datum::Block(script.body).into())
    }

    /// The arguments are joined as they are, so an item with a space is two words.
    fn start(&mut self, bound: &Bound) -> Limited {
        let Some(program) = bound.text("Program").filter(|_| !bound.is_dry_run()) else { return Ok(()) };
        if program.contains("://") {
            return self.shell.fetch(&program);
        }
        let line =
            format!("\"{}\" {}", program.trim_end_matches('\\'), bound.texts("ArgumentList").join(" "));
        self.shell.keep(STRING_BYTES * line.len())?;
        let start = self.shell.actions.len();
        for name in
            ["RedirectStandardOutput", "RedirectStandardError"].iter().filter_map(|name| bound.text(name))
        {
            self.shell.redirect_to(&name, false, None, start)?;
        }
        self.shell.in_subshell(|shell| {
            if let Some(folder) = shell.file_name(&bound.text("WorkingDirectory").unwrap_or_default())? {
                shell.change_directory(&folder)?;
            }
            bound.texts("RedirectStandardInput").iter().try_for_each(|name| shell.read_file(name))?;
            shell.run_program(command_line::split(&line), "", &Stream::Nothing).map(drop)
        })
    }

    /// The constructor is the action that needs an allow.
    fn construct(&mut self, bound: &Bound, position: usize) -> Limited<Value> {
        let Some(name) = bound.text("TypeName") else { return Ok(Value::unknown()) };
        let name = name.split('[').next().unwrap_or_default().to_lowercase();
        self.shell.actions[position].inferred = true;
        let arguments: Vec<_> = bound.items("ArgumentList").collect();
        self.static_method(name.strip_prefix("system.").unwrap_or(&name), "new", &arguments)
    }

    fn define(&mut self, does: Does, bound: &Bound, position: usize) -> Limited {
        let value = Datum::of_items(bound.items("Value").cloned().collect());
        for name in bound.texts("Name") {
            self.shell.keep(3 * STRING_BYTES + name.len() + value.size())?;
            match does {
                Does::SetAlias => drop(self.scope.aliases.insert(name.to_lowercase(), value.text())),
                Does::SetVariable => {
                    self.assign(&format!("script:{}", name.to_lowercase()), value.clone().into())?
                }
                _ => {
                    let file = self.shell.file_name(&name)?.unwrap_or_default();
                    self.shell.note_script(position, &file)?;
                    self.source(|this| this.shell.run_named(Some("pwsh"), &file, &[], true))?;
                }
            }
        }
        Ok(())
    }
}
