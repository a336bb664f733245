//! Which calls need approval, and who has given it: the operator's `--yes`, or a grant.

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::catalog::{ServerTool, as_listed, own_name};
use super::grants::{self, Grants, Scope};
use crate::config::{Approval, Config, GrantMode, Profile};
use crate::error::{ErrorCode, Failure};
use crate::repo::Project;

const MAX_GRANTS: usize = 1_000;

pub(super) struct Permissions {
    project: Project,
    config: Config,
    /// The operator's `--yes`.
    yes: bool,
    /// The user has chosen the untrusted mode, which ignores `--yes`.
    is_untrusted: bool,
    /// The grants that end with this process.
    grants: Mutex<Grants>,
}

impl Permissions {
    pub fn new(project: Project, config: Config, yes: bool) -> Self {
        let is_untrusted = config.is_set("policy.approval") && config.settings.policy.approval == Approval::Untrusted;
        Self { project, config, yes, is_untrusted, grants: Mutex::default() }
    }

    /// The rule for `tool`. `name` is the tool's own name or `TOOL:INNER`, whose setting comes first.
    pub fn grant_mode(&self, tool: ServerTool, name: &str) -> GrantMode {
        if tool.is_about_the_server() {
            return GrantMode::Never;
        }
        if let Some(mode) = self.setting_for(name).or_else(|| self.setting_for(tool.name())) {
            return mode;
        }
        match (tool, self.config.settings.mcp.profile) {
            _ if !tool.runs_code() => GrantMode::Never,
            _ if self.is_untrusted => GrantMode::Untrusted,
            (ServerTool::ToolCall, Some(Profile::Danger)) => GrantMode::Never,
            (ServerTool::ToolCall, Some(Profile::Std)) | (ServerTool::PluginInvoke, Some(Profile::Danger)) => {
                GrantMode::OnFailure
            }
            _ => GrantMode::OnRequest,
        }
    }

    fn setting_for(&self, name: &str) -> Option<GrantMode> {
        let mut settings = self.config.settings.mcp.approvals.iter();
        settings.find(|(key, _)| own_name(&self.config, key) == name).map(|(_, mode)| *mode)
    }

    fn yes_covers(&self, tool: ServerTool, name: &str) -> bool {
        self.yes && self.grant_mode(tool, name) != GrantMode::Untrusted
    }

    /// Whether a call is approved. This uses up a grant that was for one call, the inner tool's first.
    pub fn take_approval(&self, tool: ServerTool, name: &str) -> Result<bool> {
        if self.yes_covers(tool, name) {
            return Ok(true);
        }
        grants::with_stored(&self.project, |stored| {
            let mut own = self.grants.lock();
            [name, tool.name()].into_iter().any(|name| grants::spend(&mut own, name) || grants::spend(stored, name))
        })
    }

    /// A grant that a caller asks for. It takes the operator's `--yes`.
    pub fn grant(&self, tool: ServerTool, name: &str, scope: Scope) -> Result<()> {
        let listed = as_listed(&self.config, name);
        let message = format!("a caller cannot approve itself; a person can run `galley mcp grant {listed}`");
        ensure!(self.yes_covers(tool, name), Failure::new(ErrorCode::ApprovalRequired, message));
        let add = |grants: &mut Grants| -> Result<()> {
            ensure!(grants.len() < MAX_GRANTS, "there are too many grants");
            grants.insert(name.to_owned(), scope);
            Ok(())
        };
        match scope {
            Scope::Always => grants::with_stored(&self.project, add)?,
            Scope::Once | Scope::Session => add(&mut self.grants.lock()),
        }
    }
}
