//! The inventory of tools, and one tool's definitions.

use askama::Template;

use super::format;
use super::frame::{Frame, Rendered, render};
use crate::admin::error::ApiError;
use crate::admin::query::NonEmptyQuery;
use crate::admin::service::AdminService;
use crate::inventory::{Filter, Tool, Version};

const MAX_ROWS: usize = 1000;

#[derive(Template)]
#[template(path = "tools.html")]
struct ListPage {
    frame: Frame,
    filter: Filter,
    tools: Vec<Tool>,
    left_out: usize,
}

#[derive(Template)]
#[template(path = "tool.html")]
struct ToolPage {
    frame: Frame,
    name: String,
    versions: Vec<Version>,
}

impl ListPage {
    fn is_filtered(&self) -> bool {
        let Filter { name, server, principal, agent, flagged } = &self.filter;
        *flagged || [name, server, principal, agent].iter().any(|given| given.is_some())
    }

    fn servers(&self) -> impl Iterator<Item = &[Tool]> {
        self.tools.chunk_by(|one, other| one.server == other.server)
    }

    fn link(&self, tool: &Tool) -> String {
        let [principal, agent] =
            [&self.filter.principal, &self.filter.agent].map(|given| given.as_deref().unwrap_or_default());
        format::link("/tool", [("name", tool.name.as_str()), ("principal", principal), ("agent", agent)])
    }
}

pub(super) async fn list(service: AdminService, NonEmptyQuery(filter): NonEmptyQuery<Filter>) -> Rendered {
    let mut tools = service.tools(filter.clone()).await?;
    let left_out = tools.len().saturating_sub(MAX_ROWS);
    tools.truncate(MAX_ROWS);
    render(&ListPage { frame: Frame::new(&service, "Tools").await?, filter, tools, left_out })
}

pub(super) async fn one(service: AdminService, NonEmptyQuery(filter): NonEmptyQuery<Filter>) -> Rendered {
    let versions =
        service.tool_versions(Filter { name: filter.name.or(Some(String::new())), ..filter }).await?;
    let name = versions.first().ok_or_else(|| ApiError::not_found("no such tool is known"))?.name.clone();
    render(&ToolPage { frame: Frame::new(&service, "Tools").await?, name, versions })
}
