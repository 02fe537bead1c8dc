use std::fs;

use serde_json::{Value, json};

use super::{Decider, Disk, Engine, Verdict};
use crate::agents::{EarlierCall, NativeCall};
use crate::config::{Config, LOCAL_PRINCIPAL, Location};
use crate::json::JsonBuf;
use crate::policy::Effect;
use crate::policy::budget::{Budget, MAX_MEMORY, MAX_WORK, OverBudget, QUICK_WORK};
use crate::policy::path::Place;
use crate::wire::reply::{Call, Input};

/// Codex, in a folder of its own, under the baseline and one more policy.
struct Project {
    folder: tempfile::TempDir,
    config: Config,
    history: Vec<EarlierCall>,
}

impl Project {
    fn new(policy: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("toolgate.toml");
        fs::write(folder.path().join("policy.toml"), policy).unwrap();
        fs::write(&file, "data_dir = 'data'\npolicies = ['builtin:baseline', 'policy.toml']").unwrap();
        Self {
            config: Config::load(&Location::find(Some(file)).unwrap()).unwrap(),
            folder,
            history: Vec::new(),
        }
    }

    fn denying_when(condition: &str) -> Self {
        Self::new(&format!("[[rules]]\nid = 'own'\nmatch = ['*']\neffect = 'deny'\nwhen = '''{condition}'''"))
    }

    fn judge_with(&self, call: &Call, disk: &mut Disk, budget: &Budget) -> Verdict {
        let engine = Engine {
            config: &self.config,
            profile: self.config.profiles.named("codex").unwrap(),
            principal: LOCAL_PRINCIPAL,
            model: "m",
            place: &Place::new(None, self.folder.path().to_str(), None),
            history: &|_| Ok(&self.history),
            written: &[],
            worktree_calls: Engine::NO_WORKTREE_CALLS,
            declared: None,
            logged_roots: None,
            provenance: Default::default(),
            secrets: Default::default(),
        };
        engine.verdict(NativeCall::from(call), disk, budget)
    }

    /// With the work that it took.
    fn judge(&self, call: &Call) -> (Verdict, usize) {
        let budget = Budget::full();
        (self.judge_with(call, &mut Disk::default(), &budget), MAX_WORK - budget.work_left())
    }

    fn effect(&self, call: &Call) -> Effect {
        self.judge(call).0.effect
    }
}

fn call(name: &str, input: Value) -> Call {
    let input =
        if let Value::String(text) = input { Input::Text(text) } else { Input::Json(input.to_string()) };
    let (id, namespace) = (String::new(), String::new());
    Call { id, name: name.to_owned(), namespace, input, cut_off: false, json: JsonBuf::default() }
}

fn bash(command: &str) -> Call {
    call("exec_command", json!({"cmd": command}))
}

fn removing(files: usize) -> Call {
    bash(&(0..files).fold("rm".to_owned(), |command, number| format!("{command} src/{number}.rs")))
}

fn assert_is_over_budget(verdict: &Verdict) {
    let reasons = [OverBudget::Work, OverBudget::Memory].map(|overrun| Some(overrun.to_string()));
    assert_eq!((verdict.effect, verdict.by), (Effect::Deny, Decider::Input));
    assert!(reasons.contains(&verdict.reason), "{:?}", verdict.reason);
}

#[test]
fn the_strictest_part_decides_and_names_its_rule() {
    let program =
        "await tools.exec_command({cmd: 'ls'}); await tools.exec_command({cmd: 'git push -f origin main'})";
    let (verdict, _) = Project::new("").judge(&call("exec", program.into()));
    assert_eq!((verdict.effect, verdict.by), (Effect::Deny, Decider::Rule));
    assert_eq!(
        Vec::from_iter(verdict.actions.iter().map(|action| &*action.path)),
        ["ls", "git push -f origin main"]
    );
}

#[test]
fn ordinary_calls_take_a_small_part_of_the_quick_budget() {
    let project = Project::new("");
    for call in [
        bash("git status --short | head -n 100 && cargo test --workspace"),
        call("Write", json!({"file_path": "a.rs", "content": "fn main() {}\n".repeat(200)})),
        call("exec", "text(await tools.exec_command({cmd: 'cat a.rs'}))".into()),
    ] {
        let (verdict, work) = project.judge(&call);
        assert_eq!(verdict.effect, Effect::Allow);
        assert!(work < QUICK_WORK / 4, "{work} for {}", call.name);
    }
}

/// This is what lets a call be tried with a small budget first.
#[test]
fn a_budget_that_runs_out_anywhere_denies_and_one_that_lasts_changes_nothing() {
    let rule = "[[rules]]\nmatch = ['Edit(*.rs)']\neffect = 'ask'\nwhen = 'action.args.exists(a, a == action.args[0]) || true'";
    let project = Project::new(&format!("unreadable = 'allow'\n{rule}"));
    let patch = "*** Begin Patch\n*** Add File: a.rs\n+x\n*** End Patch";
    for call in [
        bash("for f in a b; do rm -rf $f.rs; done; sudo git push -f origin main"),
        call("exec", "for (const f of ['a', 'b']) await tools.exec_command({cmd: `cat .env ${f}`})".into()),
        call("apply_patch", patch.into()),
    ] {
        let (expected, needed) = project.judge(&call);
        assert!(expected.effect > Effect::Allow && expected.by == Decider::Rule);
        let within = |work| project.judge_with(&call, &mut Disk::default(), &Budget::new(work, MAX_MEMORY));
        (0..needed)
            .step_by(needed / 200)
            .chain([needed - 1])
            .for_each(|work| assert_is_over_budget(&within(work)));
        assert_eq!(within(needed).explanation(), expected.explanation());
    }
}

#[test]
fn what_earlier_calls_have_looked_up_or_compiled_makes_no_call_cheaper() {
    let project = Project::denying_when("action.path.matches(action.program + 'x')");
    let (call, mut disk) = (removing(3), Disk::default());
    let mut left = || {
        let budget = Budget::full();
        project.judge_with(&call, &mut disk, &budget);
        (budget.work_left(), budget.memory_left())
    };
    assert_eq!(left(), left());
}

#[test]
fn a_deny_follows_a_link() {
    let project = Project::new("[[rules]]\nmatch = ['Read(/secret)']\neffect = 'deny'");
    std::os::unix::fs::symlink("secret", project.folder.path().join("link")).unwrap();
    assert_eq!(
        [project.effect(&bash("cat link")), project.effect(&bash("cat other"))],
        [Effect::Deny, Effect::Allow]
    );
}

#[test]
fn conditions_are_linear_in_the_number_of_files() {
    for condition in [
        "'--force' in action.options",
        "action.path.endsWith('.pem') || action.args.exists(word, word.startsWith('/'))",
        "action.kind == 'write' && size(action.operands) > 5000",
        "action.operands.exists(file, action.operands.all(other, other != '') && file == '')",
        "action.operands.map(file, file + '!').exists(file, file == action.operands[0])",
        "input.command.contains('x y') || action.path == ''",
    ] {
        let project = Project::denying_when(condition);
        let [(_, few), (verdict, many)] = [300, 3000].map(|files| project.judge(&removing(files)));
        assert_eq!(verdict.effect, Effect::Allow, "{condition}: {:?}", verdict.reason);
        assert!(many < 12 * few, "{condition}: {few} and {many}");
    }
}

#[test]
fn a_value_is_kept_only_while_it_holds() {
    let project =
        Project::denying_when("action.args.exists(word, word == 'b') && action.path.endsWith('/c')");
    let effects = ["cat a b c", "cat a b; cat c", "cat a c; cat b c", "cat c; cat b"]
        .map(|text| project.effect(&bash(text)));
    assert_eq!(effects, [Effect::Deny, Effect::Allow, Effect::Deny, Effect::Allow]);
}

#[test]
fn a_loop_variable_hides_a_variable_of_the_same_name() {
    let project = Project::denying_when(
        "[{'program': 'x'}].exists(action, action.program == 'x') && action.program == 'ls'",
    );
    assert_eq!([project.effect(&bash("ls")), project.effect(&bash("x"))], [Effect::Deny, Effect::Allow]);
}

#[test]
fn an_error_in_a_kept_value_counts_only_where_it_is_read() {
    let project = Project::denying_when("action.program == 'ls' && input.missing == 1");
    assert!(project.judge(&bash("ls")).0.reason.unwrap().contains("a field that is not there"));
    assert_eq!(project.effect(&bash("pwd")), Effect::Allow);
}

#[test]
fn a_costly_condition_cannot_hide_its_overrun() {
    for condition in [
        "action.args.exists(a, action.args.exists(b, a == b + 'x')) && false",
        "size(input.command.replace('', input.command)) < 0 && false",
    ] {
        let budget = Budget::new(MAX_WORK / 10, MAX_MEMORY);
        assert_is_over_budget(&Project::denying_when(condition).judge_with(
            &removing(1000),
            &mut Disk::default(),
            &budget,
        ));
    }
}

#[test]
fn a_pipeline_is_asked_about_once_however_many_files_it_names() {
    let project = Project::new("[[rules]]\nmatch = ['Edit(src/**)']\neffect = 'ask'");
    let (verdict, _) = project.judge(&removing(3000));
    assert_eq!((verdict.effect, verdict.asked.len()), (Effect::Ask, 1));
}

#[test]
fn a_program_reads_the_history_once_for_each_process() {
    let mut project = Project::new("");
    let typing = |times| {
        call("exec", "await tools.write_stdin({session_id: 7, chars: 'ls\\n'});".repeat(times).into())
    };
    let added_by_history = |project: &mut Project, times| {
        project.history.clear();
        let (_, without) = project.judge(&typing(times));
        let earlier = || EarlierCall {
            call: call("exec", "tools.exec_command({cmd: 'ls'})".into()),
            result: String::new(),
        };
        project.history.resize_with(20, earlier);
        project.judge(&typing(times)).1 - without
    };
    let once = added_by_history(&mut project, 1);
    assert!(once > 0);
    assert_eq!(added_by_history(&mut project, 10), once);
}

#[test]
fn the_input_of_hooks_counts() {
    let patch = (0..1000)
        .fold(String::new(), |patch, number| format!("{patch}*** Add File: {number}\n+{:2000}\n", ""));
    let patch = call("apply_patch", patch.into());
    assert_eq!(Project::new("").effect(&patch), Effect::Allow);
    assert_is_over_budget(&Project::new("[[hooks]]\nevent = 'PreToolUse'\ncommand = 'true'").judge(&patch).0);
}
