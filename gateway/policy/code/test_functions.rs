//! The functions that a runner of Python's tests calls. The other languages hand theirs to a library.

use super::arguments::Arguments;
use super::heap::{self, Kind};
use super::tree::Node;
use super::value::Value;
use super::{Read, Reader};

/// How deep fixtures that take fixtures are followed.
const MAX_FIXTURE_DEPTH: usize = 3;
/// The starts of the names, in lower case.
const CALLED: [&str; 4] = ["setup", "test", "teardown", "pytest_"];

impl Reader<'_> {
    pub(super) fn run_tests(&mut self) -> Read {
        for (name, value) in self.fields(heap::MAIN)? {
            match value {
                Value::Table(class) if self.tables[class].kind == Kind::Class => {
                    let mut methods = self.fields(class)?;
                    methods.retain(|(name, value)| rank(name).is_some() && value.is_callable());
                    methods.sort_by_key(|(name, _)| rank(name));
                    let object = self.new_table(Kind::Object, None)?;
                    self.tables[object].base = Some(class);
                    for (_, method) in methods {
                        let Value::Function(closure, _) = method else { continue };
                        self.run_test(&Value::Function(closure, Some(object)), 0)?;
                    }
                }
                Value::Function(closure, _)
                    if rank(&name).is_some() || self.closures[closure].function.runs_with_each_test =>
                {
                    self.run_test(&value, 0)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A parameter gets what the fixture of its name returns or yields.
    fn run_test(&mut self, test: &Value, depth: usize) -> Read<Value> {
        let Value::Function(closure, _) = test else { return Ok(Value::Unknown) };
        let (function, mut arguments) =
            (self.closures[*closure].function.clone(), Arguments::open(Vec::new()));
        for parameter in function.parameters.iter().filter(|_| depth < MAX_FIXTURE_DEPTH) {
            let Node::Name(name) = parameter else { continue };
            let value = match self.field(heap::MAIN, name)? {
                Some(fixture @ Value::Function(..)) => {
                    let given = self.run_test(&fixture, depth + 1)?;
                    let (mut items, _) = self.flattened(&[given])?;
                    items.retain(|item| *item != Value::Nothing && *item != Value::Unknown);
                    self.either(&items)?
                }
                _ if &**name == "tmp_path" => Value::Path("/tmp/tmp\0".into()),
                _ => continue,
            };
            arguments.named.push((name.clone(), value));
        }
        // One that fails does not end the others.
        let result = self.apply(test, &arguments)?;
        self.jump = None;
        Ok(result)
    }
}

fn rank(name: &str) -> Option<usize> {
    CALLED.iter().position(|start| name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)))
}
