//! The agents' names for tools that do the same, and that have no common name here.

pub const LISTING: &[&str] = &["list_directory", "list", "ls", "list_dir", "list_files"];
pub const WEB_SEARCH: &[&str] = &["WebSearch", "google_web_search", "web_search"];
pub const SKILL: &[&str] = &["Skill", "activate_skill"];
pub const TODOS: &[&str] = &["TodoWrite", "write_todos", "update_plan", "todos"];
pub const QUESTION: &[&str] = &["AskUserQuestion", "ask_user", "question", "request_user_input"];
